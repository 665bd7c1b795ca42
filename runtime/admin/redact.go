package admin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/asyncgen/asyncgen/internal/report"
	"github.com/asyncgen/asyncgen/runtime/internal/codec"
	"github.com/asyncgen/asyncgen/runtime/internal/observe"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
	"github.com/asyncgen/asyncgen/runtime/internal/workflow"
)

// hidden stands for a text that Redact covers.
const hidden = "(hidden)"

// encrypted stands for arguments that this process cannot decrypt.
const encrypted = "(encrypted)"

// minScrubbed is the length from which a value that Redact removes is also removed from within other texts.
const minScrubbed = 3

// quotedKey matches a key in what a command waits for.
var (
	quoted    = regexp.MustCompile(`"(?:[^"\\]|\\.)*("|$)`)
	quotedKey = regexp.MustCompile(`the key (` + quoted.String() + `)`)
)

// letterOf is all that can be shown of a dead letter. Its metadata is not, since context values may be secret.
func (h *handler) letterOf(l observe.DeadLetter) report.DeadLetter {
	md := l.Message.Metadata
	// A malformed message is shown as far as it can be read.
	head, _ := wire.Read(md)
	death := wire.ShownDeath(md)
	if h.Redact != nil {
		death.Error = death.ErrorWithoutArguments()
	}
	return report.DeadLetter{
		ID: l.Message.UUID, Command: head.Command, Queue: l.Topic, QueueName: wire.QueueOf(h.service, l.Topic),
		Batch: head.Batch, Holds: md[wire.Holds] != "", Keys: wire.KeysIn(md), Arguments: string(l.Payload),
		Reason: death.Reason, Error: death.Error, Stack: death.Stack, Attempts: death.Attempts,
		SentAt: head.Sent, DiedAt: death.At, Trail: observe.TrailOf(md, l.Encrypted),
	}
}

// showLetter is what may be shown of a dead letter.
func (h *handler) showLetter(found observe.DeadLetter) report.DeadLetter {
	l := h.letterOf(found)
	s := h.show(report.Status{Command: l.Command, Arguments: l.Arguments, Keys: l.Keys, Error: l.Error, Trail: l.Trail})
	l.Arguments, l.Keys, l.Error, l.Trail = s.Arguments, s.Keys, s.Error, s.Trail
	return l
}

// cover is what Redact has done to one command's arguments.
type cover struct{ given, shown string }

// isBlind reports arguments that this process cannot decrypt, and so cannot give to Redact.
func (c cover) isBlind() bool { return c.given == "" && c.shown == encrypted }

// scrubNames is scrub, for a text of ours that quotes the names of steps.
func (c cover) scrubNames(text string) string {
	if c.isBlind() {
		return quoted.ReplaceAllString(text, hidden)
	}
	return c.scrub(text)
}

// hides reports whether a key may give away what Redact has covered.
func (c cover) hides(parts ...string) bool {
	return c.shown != c.given && !survives(parts, c.given, c.shown)
}

// scrub takes the values that Redact has covered out of a text that may have been made from them.
func (c cover) scrub(text string) string {
	if c.shown == c.given || text == "" {
		return text
	}
	var covered []string
	after := valuesOf(c.shown)
	for path, value := range valuesOf(c.given) {
		if after[path] != value && (len(value) >= minScrubbed || value == text) {
			quoted, _ := json.Marshal(value)
			covered = append(covered, value, string(quoted[1:len(quoted)-1]))
		}
	}
	slices.SortFunc(covered, func(a, b string) int { return len(b) - len(a) })
	for _, value := range covered {
		text = strings.ReplaceAll(text, value, hidden)
	}
	return text
}

// show is what may be shown of a command.
func (h *handler) show(s report.Status) report.Status {
	c := cover{s.Arguments, h.showArguments(s.Command, s.Arguments, s.Encrypted)}
	if s.Arguments = c.shown; h.Redact == nil {
		return s
	}
	s.Result = h.redact(s.Command, []byte(s.Result))
	s.Indexes = maps.Clone(s.Indexes)
	for name, value := range s.Indexes {
		if c.hides(value) {
			s.Indexes[name] = hidden
		}
	}
	s.Keys = maps.Clone(s.Keys)
	for kind, key := range s.Keys {
		// A part with a comma in it has a backslash before that, so its pieces match nothing.
		if c.hides(strings.Split(key, ",")...) {
			s.Keys[kind] = hidden
		}
	}
	s.WaitsFor = c.scrubNames(quotedKey.ReplaceAllStringFunc(s.WaitsFor, func(words string) string {
		if key, _ := strconv.Unquote(quotedKey.FindStringSubmatch(words)[1]); c.hides(strings.Split(key, ",")...) {
			return "a hidden key"
		}
		return words
	}))
	// This error is ours, and names a step.
	if strings.HasPrefix(s.Error, workflow.HasDiverged) {
		s.Error = c.scrubNames(s.Error)
	}
	if s.Progress != nil {
		s.Progress = new(*s.Progress)
		s.Progress.Cursor = c.scrub(h.redact(s.Command, []byte(s.Progress.Cursor)))
	}
	return s
}

// listed is what a list shows of a command.
func (h *handler) listed(s report.Status) report.Status {
	s = h.show(s)
	s.Arguments, s.Cut = wire.Cut(s.Arguments, maxListed), len(s.Arguments) > maxListed
	return s
}

func (h *handler) showAll(list []report.Status) {
	for i, s := range list {
		list[i] = h.listed(s)
	}
}

func (h *handler) showStory(story report.Story) report.Story {
	c := cover{given: story.Arguments}
	story.Status = h.show(story.Status)
	c.shown = story.Arguments
	h.showAll(story.Children)
	h.showAll(story.Signals)
	for i := range story.Steps {
		s := &story.Steps[i]
		if h.Redact != nil {
			h.redactStep(s, story.Command, c)
		}
		s.Result, s.Cut = wire.Cut(s.Result, maxStepResult), len(s.Result) > maxStepResult
	}
	return story
}

func (h *handler) redactStep(s *report.Step, workflow string, c cover) {
	switch {
	case s.Name == s.Command:
	case c.isBlind():
		s.Name = hidden
	default:
		s.Name = c.scrub(s.Name)
	}
	if s.Kind == wire.StepTicket && s.Result != "" {
		// The step does not know whose result that is. It links to that command.
		s.Result = hidden
		return
	}
	s.Result = c.scrub(h.redact(cmp.Or(s.Command, workflow), []byte(s.Result)))
}

// showCause leaves out the name of a step, since it has no arguments to tell by whether that may be shown.
func (h *handler) showCause(c report.Cause) report.Cause {
	if h.Redact != nil && c.Reason == wire.Diverged {
		c.Error = quoted.ReplaceAllString(c.Error, hidden)
	}
	return c
}

func (h *handler) showArguments(command, arguments string, isEncrypted bool) string {
	if isEncrypted && arguments == "" {
		return encrypted
	}
	return h.redact(command, []byte(arguments))
}

// survives reports whether each part of a key is a value of the arguments, and is left as it
// is wherever it stands in them.
func survives(parts []string, given, redacted string) bool {
	before, after := valuesOf(given), valuesOf(redacted)
	for _, part := range parts {
		found := false
		for path, value := range before {
			if value == part && after[path] != value {
				return false
			}
			found = found || value == part
		}
		if !found {
			return false
		}
	}
	return true
}

// valuesOf has each string, number and truth value of a JSON text, by its path.
func valuesOf(text string) map[string]string {
	values := map[string]string{}
	var visit func(path string, value any)
	visit = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for name, member := range value {
				visit(path+"/"+strconv.Quote(name), member)
			}
		case []any:
			for i, element := range value {
				visit(path+"/"+strconv.Itoa(i), element)
			}
		default:
			values[path] = fmt.Sprint(value)
		}
	}
	var root any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&root) == nil {
		visit("", root)
	}
	return values
}

func (h *handler) redact(command string, data []byte) string {
	if h.Redact == nil || len(data) == 0 {
		return string(data)
	}
	// A callback's payload has the arguments and the result of its command.
	command, isCallback := strings.CutSuffix(command, wire.OutcomeSuffix)
	var o wire.Outcome
	if !isCallback || json.Unmarshal(data, &o) != nil {
		return string(h.Redact(command, bytes.Clone(data)))
	}
	for _, part := range []*json.RawMessage{&o.Arguments, &o.Result} {
		if len(*part) > 0 {
			*part = codec.Embeddable(h.Redact(command, *part))
		}
	}
	if o.Error != nil {
		o.Error.Known = nil
	}
	return string(wire.Marshal(&o))
}
