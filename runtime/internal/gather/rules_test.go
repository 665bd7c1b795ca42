package gather_test

import (
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
)

func TestRules(t *testing.T) { backendtest.RunRules(t, "gather") }
