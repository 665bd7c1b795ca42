package main

import (
	"strings"
	"testing"
	"testing/synctest"
)

func TestABalanceHasAllEarlierEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		if err := run(t.Context(), &out); err != nil || out.String() != "food 3\nrent 120\n" {
			t.Errorf("got %q, %v", out.String(), err)
		}
	})
}
