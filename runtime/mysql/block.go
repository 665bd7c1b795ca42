package mysql

import (
	"context"
	"strings"
)

// maxBlock bounds the bytes of the statements that wait for another.
const maxBlock = 64 << 10

// block has writes that go to the server together with the next statement, which saves each its round trip.
// Only MariaDB takes such a block without a setting of the connection. A nil one takes no write.
type block struct {
	// isOpen says that writes may wait.
	isOpen     bool
	statements []string
	size       int
}

// add reports whether a write is left for later.
func (b *block) add(statement string) bool {
	if b == nil || !b.isOpen || b.size+len(statement) > maxBlock {
		return false
	}
	b.statements = append(b.statements, statement)
	b.size += len(statement)
	return true
}

// take empties the block, and returns one statement that runs all of it.
func (b *block) take() string {
	statements := b.statements
	*b = block{isOpen: b.isOpen}
	if len(statements) == 1 {
		return statements[0]
	}
	return "BEGIN NOT ATOMIC " + strings.Join(statements, "; ") + "; END"
}

// afterBlock returns a statement with the writes that wait before it. If it is long, it sends those first.
func (q querier) afterBlock(ctx context.Context, statement string) (string, error) {
	if q.block == nil || len(q.block.statements) == 0 {
		return statement, nil
	}
	if len(statement) > maxBlock {
		return statement, q.flush(ctx)
	}
	q.block.statements = append(q.block.statements, statement)
	return q.block.take(), nil
}

// flush sends the writes that wait.
func (q querier) flush(ctx context.Context) error {
	if q.block == nil || len(q.block.statements) == 0 {
		return nil
	}
	if _, err := q.on.Exec(ctx, q.block.take()); err != nil {
		return q.failed(ctx, err)
	}
	return nil
}

// inBlocks calls fn, in which a write may tell of its error only with a later statement.
func (q querier) inBlocks(ctx context.Context, fn func() error) error {
	if q.block == nil {
		return fn()
	}
	q.block.isOpen = true
	defer func() { *q.block = block{} }()
	if err := fn(); err != nil {
		return err
	}
	return q.flush(ctx)
}
