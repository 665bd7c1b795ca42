package sqlite

import "github.com/asyncgen/asyncgen/runtime/internal/sqlq"

// SQLite writes all the pages of a row again if an update changes its size, and a lease takes
// eight bytes where 0 takes none.
// A long row therefore comes with that many separators after its metadata, which a reader skips. Its claim drops them.
const (
	padding = "&&&&&&&&"
	unpad   = `metadata = rtrim(metadata, '&')`
	// longPayload is the size of a page.
	longPayload = 4 << 10
)

func pad(rows []sqlq.Row) {
	for i := range rows {
		if len(rows[i].Payload) > longPayload {
			rows[i].Metadata += padding
		}
	}
}
