//go:build !asyncgen_no_sqlite_driver

package sqlite

import _ "modernc.org/sqlite" // the driver of Open
