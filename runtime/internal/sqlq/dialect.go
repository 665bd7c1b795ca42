package sqlq

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Dialect is how a database spells things.
type Dialect struct {
	// Name starts errors and log lines.
	Name string
	// Words turns a statement into the database's own. It replaces:
	//
	//	{schema}, {messages}, {history},
	//	{gates}, {cancellations},
	//	{records}, {steps}                the tables
	//	{by due}, {by order}, {by unique},
	//	{by line}, {by batch}, {by name},
	//	{by seq}, {by index1}, {history by kind},
	//	{messages by expiry} and the like what holds a statement to that index, after the table's name
	//	{by id}, {history by id}          a source of the rows whose ID is $1
	//	{id}, {payload}                   those columns of a message, as bytes
	//	{seq is $1}                       the condition, and any order, by which only the primary key finds a message
	//	{after $3, $4}                    the condition that a message comes after a due time and a number
	//	{before $2, $3}                   the condition that it comes before a topic and a number
	//	{command is not in $6}            the condition that some bytes lack its name, between line breaks
	//	{locked if waiting for $1}        1 if the transaction has the lock of the message m, which this may take if
	//	                                  m is blocked by a key that the transaction has
	//	{locked if free}                  the same, where this may take any lock that no other transaction has
	//	{concat}(a {||} b)                texts, one after the other
	//	{position}                        the function that finds a text in another
	//	{now}                             an expression for the time, which an index can be searched by
	//	{fence}                           what keeps outer conditions away from a subquery, at its end
	//	{in order of ends}                what holds a subquery of the history to the index that its hint names
	//	{no bytes}                        an empty binary string
	//
	// No statement's cost may depend on the database's statistics, which are of
	// an empty table when a backlog comes. So each is written for one index alone to serve.
	Words *Words
	// Steer, if set, makes the rest of a transaction use that index. The [Database] runs it in its own.
	Steer string
	// Prune is the format of a statement that deletes about %[4]d rows of the table %[1]s, which meet the
	// condition %[3]s, in the order of the column %[2]s and by the index %[5]s. It waits for no lock.
	Prune string
	// Current ends a query of {schema} in the application's transaction, so that this fixes no snapshot.
	Current string
	// Location is an expression that tells the database from a copy of it.
	Location string
	// SearchesAtOnce says that a [Search] costs about as little as one query.
	SearchesAtOnce bool
	// NoRowRanges says that no index can be searched by a comparison of rows, such as (a, b) > (1, 2).
	NoRowRanges bool
	// InsertIdentifies says that [Tx.Insert] checks the identity, which saves each send a round trip.
	InsertIdentifies bool
	// OneWriter says that write transactions cannot overlap.
	OneWriter bool
}

// Standard returns the [Dialect.Words] of a database that has its own, and spells the rest as the SQL standard does.
// table gives a table's full name, and hint what holds a statement to an index.
func Standard(table, hint func(name string) string, own ...string) *Words {
	pairs := slices.Concat(own, []string{
		"{concat}", "", "{||}", "||", "{after $3, $4}", "(due, seq) > ($3, $4)",
		"{before $2, $3}", "(topic, seq) < ($2, $3)", "{id}", "id",
		"{payload}", "payload", "{fence}", "", "{in order of ends}", "", "{key}", "key",
	})
	for word, name := range map[string]string{
		"schema": "schema", "messages": "messages", "history": "history", "gates": "gates", "records": "state",
		"cancellations": "cancellations", "steps": "steps",
		// These are the migration's.
		"earlier records": "records", "old records": "old_records", "old messages": "old_messages",
	} {
		pairs = append(pairs, "{"+word+"}", table("asyncgen_"+name))
		pairs = append(pairs, "{"+word+" by expiry}", hint("asyncgen_"+name+"_expiry"))
	}
	for _, index := range []string{
		"due", "order", "unique", "gather", "overdue", "line", "batch", "index1", "index2", "index3", "caller", "wait",
		"attempt",
	} {
		pairs = append(pairs, "{by "+index+"}", hint("asyncgen_messages_"+index))
	}
	for _, index := range []string{"kind", "batch", "parent", "index1", "index2", "index3", "caller"} {
		pairs = append(pairs, "{history by "+index+"}", hint("asyncgen_history_"+index))
	}
	for _, index := range []string{"index1", "index2", "index3"} {
		pairs = append(pairs, "{steps by "+index+"}", hint("asyncgen_steps_"+index))
	}
	return &Words{replacer: strings.NewReplacer(pairs...)}
}

// Words turns statements into a database's own.
type Words struct {
	replacer *strings.Replacer
	// cache has at most about maxCached statements.
	cache  sync.Map
	cached atomic.Int64
}

const maxCached = 1000

// SQL returns query in the dialect.
func (d Dialect) SQL(query string) string { return d.Words.replacer.Replace(query) }

// Cached is SQL for a query that comes again and again.
func (d Dialect) Cached(query string) string {
	if known, ok := d.Words.cache.Load(query); ok {
		return known.(string)
	}
	own := d.SQL(query)
	if d.Words.cached.Add(1) < maxCached {
		d.Words.cache.Store(query, own)
	}
	return own
}
