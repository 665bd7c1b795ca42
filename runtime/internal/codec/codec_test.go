package codec

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
)

type text string

func (t text) MarshalText() ([]byte, error) { return []byte(t), nil }

type custom struct{ hidden string }

func (c custom) MarshalJSON() ([]byte, error) { return json.Marshal(c.hidden) }

type node struct {
	Next   *node          `json:"next,omitempty"`
	Lines  []string       `json:"lines,omitempty"`
	ByName map[string]any `json:",omitempty"`
	Quoted string         `json:",string"`
	Text   text
	Custom custom
	Raw    json.RawMessage
	Float  float64
	Skip   string `json:"-"`
}

func TestMarshal(t *testing.T) {
	deep := new(node)
	for range maxDepth {
		deep = &node{Next: deep}
	}
	for want, value := range map[string]*node{
		"next.lines[] is not valid UTF-8": {Next: &node{Lines: []string{"ok", "\xff"}}},
		"ByName[key] is not":              {ByName: map[string]any{"\xff": 1}},
		"ByName[] is not":                 {ByName: map[string]any{"k": "\xc3"}},
		"Quoted is not":                   {Quoted: "\xff"},
		"Text is not":                     {Text: "\xff"},
		"Custom.hidden is not":            {Custom: custom{"\xff"}},
		"not valid UTF-8":                 {Raw: json.RawMessage("\"\xff\"")},
		"NaN":                             {Float: math.NaN()},
		"exceeded max depth":              deep,
		"": {
			Lines: []string{"\uFFFD", `\ufffd`},
			Raw:   json.RawMessage(`"\ufffd"`),
			Skip:  "\xff",
		},
	} {
		_, err := (JSON{}).Marshal(value)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
