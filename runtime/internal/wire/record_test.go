package wire

import "testing"

func TestRecordKeysStayAsReleased(t *testing.T) {
	for _, test := range []struct{ got, want string }{
		{DoneKey("a/b", "c/\x00\xff"), "a%2Fb/done/c%2F%00%FF"},
		{
			DedupeKey("shop", "do", "abc"),
			"shop/dedupe/do/ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
		},
		{ControlKey("shop"), "shop/control/service"},
		{TimerKey("shop", "do"), "shop/timer/do"},
	} {
		if test.got != test.want {
			t.Errorf("got %s, want %s", test.got, test.want)
		}
	}
}
