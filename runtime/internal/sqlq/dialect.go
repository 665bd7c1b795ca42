package sqlq

import (
	"context"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// Dialect is how a database spells things.
type Dialect struct {
	// Name starts errors and log lines.
	Name string
	// Words turns a statement into the database's own. It replaces:
	//
	//	{schema}, {messages}, {records}   the tables
	//	{by due}, {by key},
	//	{messages by expiry},
	//	{records by expiry}               what holds a statement to that index, after the table's name
	//	{by id}                           a source of the rows whose ID is $1, and perhaps a few others
	//	{key}                             that column of the records
	//	{concat}(a {||} b)                texts, one after the other
	//	{position}                        the function that finds a text in another
	//	{now}                             an expression for the time, which an index can be searched by
	//	{no bytes}                        an empty binary string
	//
	// No statement's cost may depend on the database's statistics, which are of
	// an empty table when a backlog comes. So each is written for one index alone to serve.
	Words *strings.Replacer
	// BySeqs returns a source of the rows whose numbers are in an expression: a text, with commas between them.
	BySeqs func(list string) string
	// Steer, if set, makes the rest of a transaction use that index. The [Database] runs it in its own.
	Steer string
	// Prune is the format of a statement that deletes about %[2]d expired rows of the
	// table %[1]s, and waits for no lock.
	Prune string
	// Upsert, if set, takes the place of ON CONFLICT. It inserts a record, or replaces one that meets a
	// condition, and reports whether it did. The condition's parameters are [RecordArgs], and then more.
	Upsert func(ctx context.Context, q Execer, r driver.Record, condition string, more ...any) (bool, error)
	// Current ends a query of {schema} in the application's transaction, so that this fixes no snapshot.
	Current string
	// Place is an expression that tells the database from a copy of it.
	Place string
	// Tables is the script of revision 1, and Revisions has that of each later one. They name no schema.
	Tables    string
	Revisions []string
	// NoRowRanges says that no index can be searched by a comparison of rows, such as (a, b) > (1, 2).
	NoRowRanges bool
	// InsertIdentifies says that [Tx.Insert] checks the identity, which saves each send a round trip.
	InsertIdentifies bool
	// OneWriter says that write transactions cannot overlap.
	OneWriter bool
}

// Standard returns the [Dialect.Words] of a database that has its own, and spells the rest as the SQL standard does.
func Standard(own ...string) *strings.Replacer {
	return strings.NewReplacer(append(own, "{key}", "key", "{concat}", "", "{||}", "||")...)
}

// SQL returns query in the dialect.
func (d Dialect) SQL(query string) string { return d.Words.Replace(query) }
