package wire

import "testing"

func TestRecordKeysStayAsReleased(t *testing.T) {
	for _, test := range []struct{ got, want string }{
		{OutcomeKey("shop", "id"), "shop/outcome/id"},
		{DoneKey("a/b", "c/\x00\xff"), "a%2Fb/done/c%2F%00%FF"},
		{
			DedupeKey("shop", "do", "abc"),
			"shop/dedupe/do/ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
		},
		{ControlKey("shop"), "shop/control/service"},
		{TimerKey("shop", "do"), "shop/timer/do"},
		{ProgressKey("shop", "do", 2), "shop/tick/do/2"},
	} {
		if test.got != test.want {
			t.Errorf("got %s, want %s", test.got, test.want)
		}
	}
}

func TestRankGrowsThroughACommandsLives(t *testing.T) {
	const most = 1 << 30
	var last int64
	for replays := range 3 {
		for _, step := range []struct {
			state    string
			attempts int
			final    bool
		}{
			{Queued, 0, false}, {Running, 1, false}, {Retrying, 1, false}, {Running, 2, false}, {Retrying, most, false},
			{Dead, 1, true}, {[]string{Succeeded, Rejected}[replays%2], 1, true},
		} {
			o := Outcome{State: step.state, Attempts: step.attempts}
			if o.Rank(replays) <= last || o.Final() != step.final {
				t.Errorf("after %d replays, %+v has the rank %d after %d, and Final is %t",
					replays, step, o.Rank(replays), last, o.Final())
			}
			last = o.Rank(replays)
		}
	}
}
