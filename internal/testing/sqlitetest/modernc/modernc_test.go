package modernc

import (
	"testing"

	"github.com/asyncgen/asyncgen/internal/testing/sqlitetest"
)

func TestFromDB(t *testing.T) { sqlitetest.Run(t, "sqlite", false) }
