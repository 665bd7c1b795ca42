package sqlq

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/asyncgen/asyncgen/internal/bounds"
	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file says which value goes in which column.

// cancelledKeep ends a cancelled row that no worker comes for, as on a queue whose name was misspelt.
const cancelledKeep = 30 * 24 * time.Hour

func bit(on bool) int64 {
	if on {
		return 1
	}
	return 0
}

type rowField = Field[driver.Row]

// rowFields has the columns of a message that [driver.Row] has too, and that an insert may leave at their defaults.
var rowFields = []rowField{
	{Name: "state", Int: func(r *driver.Row) int64 { return int64(r.State) }},
	{Name: "token", Int: func(r *driver.Row) int64 { return r.Token }},
	{Name: "started", Int: func(r *driver.Row) int64 { return r.Started }},
	{Name: "target", Text: func(r *driver.Row) string { return r.Target }},
	{Name: "own", Int: func(r *driver.Row) int64 { return bit(r.Own) }},
	{Name: "once", Int: func(r *driver.Row) int64 { return bit(r.Once) }},
	{Name: "mark", Text: func(r *driver.Row) string { return r.Mark }},
	{Name: "order_key", Text: func(r *driver.Row) string { return r.Order }},
	{Name: "limit_key", Text: func(r *driver.Row) string { return r.Limit }},
	{Name: "rate_key", Text: func(r *driver.Row) string { return r.Rate }},
	{Name: "unique_key", Text: func(r *driver.Row) string { return r.Unique }},
	{Name: "gather_key", Text: func(r *driver.Row) string { return r.Gather }},
	{Name: "elements", Int: func(r *driver.Row) int64 { return int64(r.Elements) }},
	{Name: "size", Int: func(r *driver.Row) int64 { return int64(r.Size) }},
	{Name: "expires_at", Int: func(r *driver.Row) int64 { return r.Expires }},
	{Name: "priority", Int: func(r *driver.Row) int64 { return int64(r.Priority) }},
	{Name: "debounced", Int: func(r *driver.Row) int64 { return bit(r.Debounced) }},
	{Name: "is_nested", Int: func(r *driver.Row) int64 { return bit(r.Nested) }},
	{Name: "stamp", Int: func(r *driver.Row) int64 { return r.Stamp }},
	{Name: "line", Text: func(r *driver.Row) string { return r.Line }},
	{Name: "turn", Int: func(r *driver.Row) int64 { return r.Turn }},
	{Name: "start_at", Int: func(r *driver.Row) int64 { return r.StartAt }},
	{Name: "since", Int: func(r *driver.Row) int64 { return r.Since }},
	{Name: "compared", Int: func(r *driver.Row) int64 { return bit(r.Compared) }},
	{Name: "replaced", Int: func(r *driver.Row) int64 { return bit(r.Replaced) }},
	{Name: "erased", Int: func(r *driver.Row) int64 { return bit(r.Erased) }},
	{Name: "wait_key", Text: func(r *driver.Row) string { return r.WaitKey }},
	{Name: "stepped", Int: func(r *driver.Row) int64 { return bit(r.Stepped) }},
	{Name: "cancelling", Int: func(r *driver.Row) int64 { return bit(r.Cancelling) }},
}

var (
	seqField   = rowField{Name: "seq", Int: func(r *driver.Row) int64 { return r.Seq }}
	topicField = rowField{Name: "topic", Text: func(r *driver.Row) string { return r.Topic }}
	dueField   = rowField{Name: "due", Int: func(r *driver.Row) int64 { return r.Due }}
	idField    = rowField{Name: "id", Bytes: func(r *driver.Row) []byte { return []byte(r.ID) }}
	nameField  = rowField{Name: "command", Bytes: func(r *driver.Row) []byte { return []byte(r.Command) }}
	keepField  = rowField{Name: "keep_until", Expression: `nullif(@, 0)`, Int: func(r *driver.Row) int64 {
		return bit(r.State == driver.Cancelled && !r.Stepped) * (r.Due + cancelledKeep.Microseconds())
	}}
)

// Messages returns the insert of some envelopes, which gives them their numbers in that order.
func Messages(put []driver.Envelope) Bulk {
	rows := each(put, rowAtZero)
	b := messages(rows, put)
	b.Columns = append(b.Columns, Column{Name: "sent", Expression: `{now}`})
	b.Column("due").Expression = `{now} + @`
	if c := b.Column("start_at"); c != nil {
		c.Expression = `CASE WHEN @ > 0 THEN {now} + @ ELSE 0 END`
	}
	return b
}

// rowAtZero returns an envelope's row, with times that count from its insert.
func rowAtZero(e *driver.Envelope) driver.Row {
	rounded := *e
	rounded.Wait = time.Duration(Micros(e.Wait)) * time.Microsecond
	if rounded.Wait > 0 && e.Due.IsZero() {
		rounded.Due = time.Now().Add(rounded.Wait)
	}
	return rounded.Row(0)
}

// Restored returns the insert of rows just as they are, with their numbers and their times. Each has an envelope.
func Restored(rows []driver.Row, put []driver.Envelope) Bulk {
	b := messages(rows, put)
	b.Columns = append(b.Columns, seqField.ColumnOf(rows), keepField.ColumnOf(rows),
		Column{Name: "sent", Ints: each(rows, func(r *driver.Row) int64 { return r.Sent })})
	return b
}

// messages leaves out each column that has its default in all rows.
func messages(rows []driver.Row, put []driver.Envelope) Bulk {
	b := BulkOf(`{messages}`, rows, topicField, dueField, idField, nameField)
	b.Columns = append(b.Columns,
		Column{Name: "metadata", Texts: each(put, func(e *driver.Envelope) string {
			return EncodeMetadata(e.Message.Metadata)
		})},
		Column{Name: "payload", Bytes: each(put, func(e *driver.Envelope) []byte {
			return orEmpty(e.Message.Payload)
		})},
	)
	blank := &driver.Row{State: driver.Ready}
	for _, f := range rowFields {
		for i := range rows {
			if f.differs(&rows[i], blank) {
				b.Columns = append(b.Columns, f.ColumnOf(rows))
				break
			}
		}
	}
	b.Columns = append(b.Columns, indexColumns(each(put, func(e *driver.Envelope) indexEntries {
		return wire.IndexEntries(e.Message.Metadata)
	}))...)
	callers := each(put, func(e *driver.Envelope) string { return wire.CallerEntry(e.Message.Metadata[wire.Caller]) })
	if slices.ContainsFunc(callers, isSet) {
		b.Columns = append(b.Columns, Column{Name: "caller", Texts: callers})
	}
	if batches := each(put, (*driver.Envelope).Batch); slices.ContainsFunc(batches, isSet) {
		b.Columns = append(b.Columns, Column{Name: "batch", Texts: batches})
	}
	attempts := each(put, func(e *driver.Envelope) int64 { return attemptIn(e.Message.Metadata) })
	if slices.ContainsFunc(attempts, func(n int64) bool { return n > 1 }) {
		b.Columns = append(b.Columns, Column{Name: "attempt", Ints: attempts})
	}
	return b
}

// indexEntries has a row's values of the columns index1, index2 and index3.
type indexEntries = [bounds.MaxIndexes]string

func indexColumn(i int) string { return "index" + strconv.Itoa(i+1) }

// columnsWith names those that may have an entry, in the messages and in the history.
func columnsWith(entry string) []string {
	if wire.IsCallerEntry(entry) {
		return []string{"caller"}
	}
	return []string{indexColumn(0), indexColumn(1), indexColumn(2)}
}

// indexColumns makes a constant of each column that is empty in all rows.
func indexColumns(rows []indexEntries) []Column {
	columns := make([]Column, bounds.MaxIndexes)
	for i := range columns {
		columns[i] = Column{Name: indexColumn(i), Expression: `''`}
		if slices.ContainsFunc(rows, func(entries indexEntries) bool { return entries[i] != "" }) {
			columns[i] = Column{Name: indexColumn(i), Texts: each(rows, func(e *indexEntries) string { return e[i] })}
		}
	}
	return columns
}

func isSet(text string) bool { return text != "" }

func attemptIn(md map[string]string) int64 { return int64(max(1, wire.Count(md, wire.Attempt))) }

// updateOf returns the columns in which any of some rows changes. The first column has their numbers.
func updateOf(changes []driver.Change) Bulk {
	to := each(changes, func(c *driver.Change) driver.Row { return c.To })
	b := BulkOf(`{messages}`, to, seqField, dueField)
	for _, f := range append([]rowField{topicField, idField, nameField, keepField}, rowFields...) {
		for i := range changes {
			if f.differs(&changes[i].From, &changes[i].To) {
				b.Columns = append(b.Columns, f.ColumnOf(to))
				break
			}
		}
	}
	if !slices.ContainsFunc(changes, func(c driver.Change) bool { return c.Metadata != nil }) {
		return b
	}
	metadata := Column{Name: "metadata", Expression: `coalesce(nullif(@, ''), metadata)`, Texts: make([]string, b.Len)}
	attempts := Column{Name: "attempt", Expression: `coalesce(nullif(@, 0), attempt)`, Ints: make([]int64, b.Len)}
	for i, c := range changes {
		if c.Metadata != nil {
			// A reader skips the separator, which tells empty metadata from none.
			metadata.Texts[i] = cmp.Or(EncodeMetadata(c.Metadata), "&")
			attempts.Ints[i] = attemptIn(c.Metadata)
		}
	}
	b.Columns = append(b.Columns, metadata, attempts)
	b.Columns = append(b.Columns, changedIndexes(changes)...)
	if erased := b.Column("erased"); erased != nil {
		emptied := `CASE WHEN @ = 1 THEN {no bytes} ELSE payload END`
		b.Columns = append(b.Columns, Column{Name: "payload", Expression: emptied, Ints: erased.Ints},
			Column{Name: "caller", Expression: `CASE WHEN @ = 1 THEN '' ELSE caller END`, Ints: erased.Ints})
	}
	return b
}

// changedIndexes returns the columns that follow the new metadata of some of the rows.
func changedIndexes(changes []driver.Change) []Column {
	const same = "-"
	columns := indexColumns(each(changes, func(c *driver.Change) indexEntries {
		if c.Metadata == nil {
			return indexEntries{same, same, same}
		}
		return wire.IndexEntries(c.Metadata)
	}))
	for i, c := range columns {
		if !c.IsConstant() {
			columns[i].Expression = `CASE WHEN @ = '` + same + `' THEN ` + c.Name + ` ELSE @ END`
		}
	}
	return columns
}

const gateColumns = `name, running, spent, step, starter, doubt, snoozed_until, probe, passed_normal, passed_low,
	topics, expires`

// CollectGates returns a reader of gates that adds each to a list.
func CollectGates(gates *[]driver.Gate) func(Scanner) error {
	return func(from Scanner) error {
		var g driver.Gate
		err := from.Scan(&g.Key, &g.Running, &g.Spent, &g.Interval, &g.Starter, &g.Doubt, &g.SnoozedUntil, &g.Probe,
			&g.PassedNormal, &g.PassedLow, &g.Topics, &g.Expires)
		*gates = append(*gates, g)
		return err
	}
}

// Gates returns the insert of some, over any that are stored.
func Gates(gates []driver.Gate) Bulk {
	type field = Field[driver.Gate]
	b := BulkOf(`{gates}`, gates,
		field{Name: "name", Text: func(g *driver.Gate) string { return g.Key }},
		field{Name: "running", Int: func(g *driver.Gate) int64 { return int64(g.Running) }},
		field{Name: "spent", Int: func(g *driver.Gate) int64 { return g.Spent }},
		field{Name: "step", Int: func(g *driver.Gate) int64 { return g.Interval }},
		field{Name: "starter", Int: func(g *driver.Gate) int64 { return g.Starter }},
		field{Name: "doubt", Int: func(g *driver.Gate) int64 { return g.Doubt }},
		field{Name: "snoozed_until", Int: func(g *driver.Gate) int64 { return g.SnoozedUntil }},
		field{Name: "probe", Int: func(g *driver.Gate) int64 { return g.Probe }},
		field{Name: "passed_normal", Int: func(g *driver.Gate) int64 { return int64(g.PassedNormal) }},
		field{Name: "passed_low", Int: func(g *driver.Gate) int64 { return int64(g.PassedLow) }},
		field{Name: "topics", Text: func(g *driver.Gate) string { return g.Topics }},
		field{Name: "expires", Int: func(g *driver.Gate) int64 { return g.Expires }},
	)
	b.Key = 1
	return b
}

// Records returns the insert of some records.
func Records(records []driver.Record) Bulk {
	type field = Field[driver.Record]
	return BulkOf(`{records}`, records,
		field{Name: "name", Text: func(r *driver.Record) string { return r.Key }},
		field{Name: "version", Int: func(r *driver.Record) int64 { return r.Version }},
		field{Name: "value", Bytes: func(r *driver.Record) []byte { return r.Value }},
		field{Name: "expires", Expression: `{now} + @`, Int: func(r *driver.Record) int64 { return Micros(r.Keep) }},
		field{Name: "owner", Bytes: func(r *driver.Record) []byte { return []byte(r.Owner) }},
	)
}
