package command

import "testing"

func TestAnIndexIsReadFromJSON(t *testing.T) {
	const arguments = "\uFEFF" + `{"req": {"Buyer": "a\u0062", "n": -12, "a/b~": true, "list": [1],
		"none": null, "buyer_id": 7}}`
	for pointer, want := range map[string]string{
		"/req/Buyer": "ab", "/REQ/buyer": "ab", "/req/n": "-12", "/req/a~1b~0": "true", "/req/buyerId": "7",
		"/req/list": "", "/req/none": "", "/req": "", "/req/n/deeper": "", "/absent": "",
	} {
		if got := (Indexes{{Pointer: pointer}}).InJSON([]byte(arguments))[0]; got != want {
			t.Errorf("%s is %q, want %q", pointer, got, want)
		}
	}
}
