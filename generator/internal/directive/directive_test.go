package directive

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestParse(t *testing.T) {
	want := Options{
		Name:     "a.b",
		Was:      []string{"c", "d"},
		Keys:     []Key{{"p", "k"}},
		Attempts: 3,
		Timeout:  time.Minute,
		Wait:     true,
	}
	for _, text := range []string{
		" name=a.b was=c,d keys=p:k attempts=3 timeout=1m wait",
		"\twait   timeout=60s\tattempts=3 keys=p:k was=c,d name=a.b  ",
		"\u00a0name=\"a.b\" was=\"c,d\" keys=p:k attempts=3 timeout=1m wait // a remark, with x=y",
	} {
		got, problems := Parse(Prefix + text)
		if diff := cmp.Diff(want, got); diff != "" || problems != nil || !Is(Prefix+text) {
			t.Errorf("%q: %v\n%s", text, problems, diff)
		}
	}
}

func TestParseFlow(t *testing.T) {
	for text, want := range map[string]Flow{
		"order":                           {Order: true},
		"order=req.Account,n ondead=skip": {Order: true, OrderKey: "req.Account,n", OnDead: "skip"},
		"limit=2/s":                       {Limit: 2, LimitKey: "s"},
		"rate=600/1h/tenant burst=5":      {Rate: 600, Per: time.Hour, RateKey: "tenant", Burst: 5},
		"rate=10/s group=stripe":          {Rate: 10, Per: time.Second, Group: "stripe"},
		"rate=100/d/d limit=2/d":          {Rate: 100, Per: day, RateKey: "d", Limit: 2, LimitKey: "d"},
		"rate=1/30d debounce=1d12h":       {Rate: 1, Per: 30 * day, Debounce: 36 * time.Hour},
		"unique priority=low":             {Unique: true, Priority: "low"},
		"debounce=30s/doc":                {Debounce: 30 * time.Second, DuplicatesKey: "doc"},
	} {
		got, problems := Parse(Prefix + " " + text)
		if diff := cmp.Diff(want, got.Flow); diff != "" || problems != nil {
			t.Errorf("%q: %v\n%s", text, problems, diff)
		}
	}
}

func TestNearMiss(t *testing.T) {
	for comment, want := range map[string]bool{
		"// async:command":                 true,
		"//\u00a0async:command":            true,
		"//\tasync:command attempts=3":     true,
		"// async:command wait lenient":    true,
		"// async: command":                true,
		"//async: command":                 true,
		"//async :command":                 true,
		"//async::command":                 true,
		"//async:commands":                 true,
		"//async:command,wait":             true,
		"//async:command(attempts=3)":      true,
		"//async:cmd":                      true,
		"//asnyc:command":                  true,
		"//asyncgen:command":               true,
		"//async-command":                  true,
		"//async command":                  true,
		"//go:async:command":               true,
		"// @async:command":                true,
		"///async:command":                 true,
		"//ASYNC:COMMAND timeout=1s":       true,
		"/*async:command*/":                true,
		"//async:command":                  false,
		"// async:command marks a method.": false,
		"// async:command.":                false,
		"// async:command wait for it":     false,
		"// Use //async:command here.":     false,
		"// //async:command":               false,
		"//\t//async:command attempts=3":   false,
		"// async command":                 false,
		"// async: sends run later":        false,
		"//async: sends run later":         false,
		"// async.Command is a message.":   false,
		"//go:generate go tool asyncgen":   false,
		"//nolint:errcheck":                false,
	} {
		if NearMiss(comment) != want {
			t.Errorf("NearMiss(%q) = %v", comment, !want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"", `name="a b"`, "was=a,, keys=:", `timeout="`, "attempts=9999999999999999999 = wait=",
		"errors=*a/b.C allow=\xff", "order=a.b, rate=1/0s/ limit=/", "index=a.B:c,:,D:e keep=1.d0",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		comment := Prefix + " " + text
		NearMiss("//" + text)
		opts, problems := Parse(comment)
		for _, p := range problems {
			if p.Offset < len(Prefix) || p.Offset >= len(comment) || p.Text == "" {
				t.Errorf("bad problem %+v", p)
			}
		}
		if opts.Attempts < 0 || opts.Timeout < 0 || opts.Name != "" && !wireNamePattern.MatchString(opts.Name) {
			t.Errorf("bad options %+v", opts)
		}
		// No word is ever skipped in silence.
		if words, _ := split(comment, len(Prefix)); len(words) > 0 && problems == nil && cmp.Equal(opts, Options{}) {
			t.Error("the options had no effect")
		}
	})
}
