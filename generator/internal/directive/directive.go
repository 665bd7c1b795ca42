// Package directive reads one //async:command comment.
package directive

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/asyncgen/asyncgen/internal/schedule"
	"github.com/asyncgen/asyncgen/internal/suggest"
)

// Prefix starts a mark.
const Prefix = "//async:command"

// Problem is a fault in a mark, at a byte offset into its comment.
type Problem struct {
	Offset int
	Text   string
}

// Is reports whether a comment is a mark.
func Is(comment string) bool {
	rest, ok := strings.CutPrefix(comment, Prefix)
	return ok && (rest == "" || strings.IndexFunc(rest, unicode.IsSpace) == 0)
}

// Parse reads the options of a comment for which [Is] holds. An option with a problem is left out.
func Parse(comment string) (Options, []Problem) {
	var opts Options
	words, problems := split(comment, len(Prefix))
	var seen []string
	for _, w := range words {
		if w.name == "cron" && !w.quoted && !strings.HasPrefix(w.value, "@") && w.value != "" {
			return opts, append(problems, Problem{
				w.offset,
				`a cron expression has spaces, so quote it, as in cron="30 6 * * MON-FRI"`,
			})
		}
		err := opts.set(w)
		if slices.Contains(seen, w.name) {
			err = fmt.Errorf("the option %s is repeated; give it once, with commas between the entries of a list",
				w.name)
		}
		seen = append(seen, w.name)
		if err != nil {
			problems = append(problems, Problem{w.offset, err.Error()})
		}
	}
	err := cmp.Or(
		opts.checkWorkflow(seen), opts.checkTimer(), opts.checkQueues(), opts.checkFlow(), opts.checkIndexes(),
	)
	if err != nil && len(problems) == 0 {
		problems = append(problems, Problem{words[0].offset, err.Error()})
	}
	return opts, problems
}

func (o *Options) checkTimer() error {
	if o.IsTimer() {
		_, err := schedule.New(o.Every, o.Cron, o.Zone)
		return err
	}
	if o.Zone != "" || o.Instances != 0 {
		return errors.New("zone= and instances= belong to a timer; add every= or cron=")
	}
	return nil
}

func (o *Options) checkQueues() error {
	if own := cmp.Or(o.Queue, MainQueue); slices.Contains(o.WasQueues, own) {
		return fmt.Errorf("wasqueue= lists the command's own queue, %s; remove it, or name the new queue with queue=",
			own)
	}
	return nil
}

func (o *Options) set(w word) error {
	i := slices.IndexFunc(table, func(opt option) bool { return opt.name == w.name })
	if i < 0 && strings.Contains(strings.ToLower(w.name), "retr") {
		return fmt.Errorf("unknown option %q; did you mean attempts, which counts the first try too?", w.name)
	}
	if i < 0 {
		return fmt.Errorf("unknown option %q; did you mean %s?", w.name, suggest.Nearest(w.name, optionNames()))
	}
	switch opt := table[i]; {
	case opt.example == "" && w.hasValue:
		return fmt.Errorf("the option %s takes no value; write it alone, or leave it out", w.name)
	case opt.example != "" && w.value == "" && (w.hasValue || !opt.mayBeBare()):
		return fmt.Errorf("the option %s needs a value, with no space around the =, as in %[1]s=%s",
			w.name, opt.example)
	default:
		if err := opt.set(o, w.value); err != nil {
			return fmt.Errorf("%s=%s: %w, as in %[1]s=%[4]s", w.name, w.value, err, opt.example)
		}
	}
	return nil
}

// word is a flag, or a name with a value.
type word struct {
	offset      int
	name, value string
	hasValue    bool
	quoted      bool
}

// split cuts text into words, from offset up to a trailing comment. A value may be a Go string literal.
func split(text string, offset int) ([]word, []Problem) {
	var words []word
	for {
		rest := strings.TrimLeftFunc(text[offset:], unicode.IsSpace)
		if rest == "" || strings.HasPrefix(rest, "//") {
			return words, nil
		}
		w := word{offset: len(text) - len(rest)}
		raw := rest
		if end := strings.IndexFunc(rest, unicode.IsSpace); end >= 0 {
			raw = rest[:end]
		}
		w.name, w.value, w.hasValue = strings.Cut(raw, "=")
		offset = w.offset + len(raw)
		switch {
		case w.name == "":
			return words, []Problem{{w.offset, "an option has a space before its =; write name=value"}}
		case strings.HasSuffix(raw, ",") && !strings.HasPrefix(w.value, `"`):
			return words, []Problem{
				{w.offset, fmt.Sprintf("%q ends in a comma; put spaces between options, and none inside a list", raw)},
			}
		case strings.HasPrefix(w.value, `"`):
			start := w.offset + len(w.name) + 1
			quoted, err := strconv.QuotedPrefix(text[start:])
			offset = start + len(quoted)
			if err != nil || offset < len(text) && strings.IndexFunc(text[offset:], unicode.IsSpace) != 0 {
				return words, []Problem{
					{
						w.offset,
						fmt.Sprintf("the value of %q is badly quoted; close it with \" and then a space", w.name),
					},
				}
			}
			// QuotedPrefix has checked it.
			w.value, _ = strconv.Unquote(quoted)
			w.quoted = true
		}
		words = append(words, w)
	}
}
