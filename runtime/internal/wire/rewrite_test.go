package wire

import (
	"encoding/json"
	"testing"
)

func TestRewriteKeepsUnknownKeys(t *testing.T) {
	const stored = `{"limits":{"a":9007199254740993},"paused":["main"],"modes":{"a":"inline","b":"inline"},"commands":{
		"a":{"queue":"main","order":"k","timer":{"instances":1,"jitter":2}},"b":{"queue":"main","order":"k"}}}`
	var c Control
	if err := json.Unmarshal([]byte(stored), &c); err != nil {
		t.Fatal(err)
	}
	c.Paused = nil
	delete(c.Modes, "b")
	c.Commands = map[string]Listing{"a": {Queue: "heavy", Timer: Plan{Instances: 3}}}
	const want = `{"commands":{"a":{"order":"k","queue":"heavy","timer":{"instances":3,"jitter":2}}},"limits":{"a":9007199254740993},"modes":{"a":"inline"}}`
	if got := string(Rewrite([]byte(stored), &c)); got != want {
		t.Errorf("got %s", got)
	}
	if got := string(Rewrite(nil, &Timer{Skipped: 1})); got != `{"skipped":1}` {
		t.Errorf("a new record is %s", got)
	}
}
