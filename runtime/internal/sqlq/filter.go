package sqlq

import (
	"fmt"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// hasPair is the condition that the metadata has a text, which starts with an ampersand.
const hasPair = `{position}({concat}('&' {||} metadata {||} '&'), $%d) > 0`

// filter is a condition that grows, with its parameters.
type filter struct {
	where string
	args  []any
}

// inTopic leaves the rows of a filter's states, and of its topic if it has one.
func (f filter) inTopic(of driver.Filter) filter {
	if of.Topic != "" {
		f = f.and(`topic = $%d`, of.Topic)
	}
	first, last := of.States()
	if first == last {
		return f.and(fmt.Sprint(`state = `, int(first)))
	}
	// MySQL 8.0 would read the whole index for a list of states, if the table was empty when it was last analysed.
	return f.and(fmt.Sprint(`state BETWEEN `, int(first), ` AND `, int(last)))
}

// beyond leaves the rows that come after a position, or before it.
func (f filter) beyond(d Dialect, p driver.Position, backward bool) filter {
	condition := `(state, due, seq) > ($%d, $%d, $%d)`
	if d.NoRowRanges {
		condition = `(state > $%[1]d OR state = $%[1]d AND (due > $%[2]d OR due = $%[2]d AND seq > $%[3]d))`
	}
	if backward {
		condition = strings.ReplaceAll(condition, ">", "<")
	}
	return f.and(condition, int64(p.State), p.Due, p.Seq)
}

func (f filter) and(condition string, values ...any) filter {
	places := make([]any, len(values))
	for i := range values {
		places[i] = len(f.args) + i + 1
	}
	if f.where != "" {
		f.where += " AND "
	}
	return filter{f.where + fmt.Sprintf(condition, places...), append(slices.Clip(f.args), values...)}
}

// andAny leaves the rows that meet a condition for one of some values.
func (f filter) andAny(condition string, values []any) filter {
	alternatives := append([]string{`1 = 0`}, slices.Repeat([]string{condition}, len(values))...)
	return f.and(`(`+strings.Join(alternatives, ` OR `)+`)`, values...)
}

// matching leaves the rows, of the messages or of the history, that have a match's Batch, Key and Index.
// No index serves it.
func (f filter) matching(m driver.Match) filter {
	if m.Key != "" {
		f = f.andAny(hasPair, each(wire.KeyKinds(), func(kind *string) any {
			return "&" + pair(wire.KeyPrefix+*kind, m.Key) + "&"
		}))
	}
	if m.Batch != "" {
		f = f.and(`{concat}(batch {||} '') = $%d`, asText(m.Batch))
	}
	if m.Index != "" {
		f = f.and(hasEntry, m.Index)
	}
	return f
}

// hasEntry is the condition that a row has an entry of an index.
const hasEntry = `CASE WHEN $%d IN (index1, index2, index3, caller) THEN 1 ELSE 0 END = 1`

// asText returns a text that any database takes as one. It matches no ID of ours unless it is the same.
func asText(s string) string { return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", " "), " ") }

func (f filter) withoutCallbacks() filter {
	return f.and(fmt.Sprintf(`substr(command, length(command) - %d) <> $%%d`, len(wire.OutcomeSuffix)-1),
		[]byte(wire.OutcomeSuffix))
}
