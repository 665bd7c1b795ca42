package mysql

import (
	"context"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/sqlq"
)

// bind puts each argument in the place of its $1 or $2. Texts go in hexadecimal, which no character set or
// sql_mode reads otherwise. The driver's own parameters would cost another round trip on most applications' pools.
func bind(query string, args []any) ([]byte, error) {
	text, inName := make([]byte, 0, 2*len(query)), false
	for i := 0; i < len(query); i++ {
		end := i + 1
		for query[i] == '$' && end < len(query) && '0' <= query[end] && query[end] <= '9' {
			end++
		}
		if inName = inName != (query[i] == '`'); inName || end == i+1 {
			text = append(text, query[i])
			continue
		}
		n, _ := strconv.Atoi(query[i+1 : end])
		switch i = end - 1; arg := args[n-1].(type) {
		case int:
			text = strconv.AppendInt(text, int64(arg), 10)
		case int64:
			text = strconv.AppendInt(text, arg, 10)
		case string:
			text = append(hex.AppendEncode(append(text, "x'"...), []byte(arg)), '\'')
		case []byte:
			text = append(hex.AppendEncode(append(text, "x'"...), arg), '\'')
		default:
			return nil, refusal{fmt.Errorf("a parameter is a %T", arg)}
		}
	}
	return text, nil
}

// params gathers the arguments of a statement that is being built.
type params []any

// add returns the place of a new one.
func (p *params) add(arg any) string {
	*p = append(*p, arg)
	return "$" + strconv.Itoa(len(*p))
}

// querier is the [sqlq.Querier] of a connection or a transaction.
type querier struct {
	db *database
	on sqlq.Std
	// failed is given each error of the driver's, and returns what to make of it.
	failed func(context.Context, error) error
	// prefix starts each statement that reads or writes rows.
	prefix string
	// used, unless nil, is set by each statement.
	used *bool
	// block is set for the engine's own transactions on MariaDB.
	block *block
}

func (q querier) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	text, err := q.statement(query, args)
	if err != nil {
		return 0, err
	}
	return q.send(ctx, text)
}

func (q querier) send(ctx context.Context, statement string) (int64, error) {
	text, err := q.afterBlock(ctx, statement)
	if err != nil {
		return 0, err
	}
	n, err := q.on.Exec(ctx, text)
	if err != nil {
		return 0, q.failed(ctx, err)
	}
	return n, nil
}

func (q querier) Query(ctx context.Context, query string, args []any, row func(sqlq.Scanner) error) error {
	text, err := q.statement(query, args)
	if err == nil {
		text, err = q.afterBlock(ctx, text)
	}
	if err != nil {
		return err
	}
	if err := q.on.Query(ctx, text, nil, row); err != nil {
		return q.failed(ctx, err)
	}
	return nil
}

// exec and query take a statement that has the dialect's words.
func (q querier) exec(ctx context.Context, query string, args ...any) error {
	text, err := q.statement(q.db.dialect.SQL(query), args)
	if err == nil && !q.block.add(text) {
		_, err = q.send(ctx, text)
	}
	return err
}

func (q querier) query(ctx context.Context, query string, args []any, row func(sqlq.Scanner) error) error {
	return q.Query(ctx, q.db.dialect.SQL(query), args, row)
}

// statement refuses one for which the server would close the connection.
func (q querier) statement(query string, args []any) (string, error) {
	if q.used != nil {
		*q.used = true
	}
	if verb, _, _ := strings.Cut(query, " "); verb == "SELECT" || verb == "INSERT" || verb == "UPDATE" {
		query = q.prefix + query
	}
	text, err := bind(query, args)
	if limit := q.db.sessions.packet.Load(); err == nil && limit > 0 && int64(len(text)) >= limit-1 {
		err = driver.TooLarge(refusal{
			fmt.Errorf("storing it takes a statement of %d bytes, two for each of its own, "+
				"and the server's max_allowed_packet is %d", len(text), limit),
		})
	}
	return string(text), err
}
