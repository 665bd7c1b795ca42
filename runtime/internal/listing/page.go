package listing

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// DefaultPage is the size of a page whose query has no Limit.
const DefaultPage = 50

const maxPage = 1000

// before starts the cursor of a page that ends before an item, and nothingBefore that of a search
// which has yet to find its first.
const before, nothingBefore = "<", ">"

var errBadCursor = Refuse("the cursor is not the Next or Previous of a page of this query")

// Page is some of a list.
type Page[T any] struct {
	Items          []T
	Previous, Next string
	// Searching says that the page is short, since the search has stopped where Next goes on.
	Searching bool
}

// Step asks a [Source] for the first items beyond a cursor, which may be empty. Backward has it go towards the start.
type Step struct {
	From     string
	Backward bool
	// Within is as in a [Query].
	Limit, Within int
}

// Part is what a [Source] has found.
type Part[T any] struct {
	// Cursors has that of each of the Items.
	Items   []T
	Cursors []string
	// Stop is where a search has stopped, or empty.
	Stop string
}

// Add appends an item.
func (p *Part[T]) Add(item T, cursor string) {
	p.Items = append(p.Items, item)
	p.Cursors = append(p.Cursors, cursor)
}

// Source reads a list. It fails with [driver.ErrBadCursor] for a cursor that it has not given.
type Source[T any] func(context.Context, Step) (Part[T], error)

// CheckWhole refuses a query that is to count or to change all of its matches, and asks for a page.
func CheckWhole(q Query) error {
	if q.Cursor != "" || q.Limit != 0 {
		return Refuse("it goes by every match, so it takes no Cursor or Limit")
	}
	return nil
}

// Read returns the page of a source that a query's Cursor and Limit ask for.
func Read[T any](ctx context.Context, q Query, source Source[T]) (page Page[T], err error) {
	limit := cmp.Or(q.Limit, DefaultPage)
	if limit < 0 || limit > maxPage {
		return page, Refuse("the limit %d is not between 1 and %d", limit, maxPage)
	}
	raw, err := base64.RawURLEncoding.DecodeString(q.Cursor)
	cursor, backward := strings.CutPrefix(string(raw), before)
	cursor, isFirst := strings.CutPrefix(cursor, nothingBefore)
	isFirst = isFirst || q.Cursor == ""
	if err != nil || q.Cursor != "" && cursor == "" {
		return page, errBadCursor
	}
	// One more than the page holds tells whether another follows.
	step := Step{From: cursor, Backward: backward, Limit: limit + 1}
	if !backward {
		step.Within = q.Within
	}
	found, err := source(ctx, step)
	hasMore := len(found.Items) > limit
	switch {
	case errors.Is(err, driver.ErrBadCursor):
		return page, errBadCursor
	case err != nil:
		return page, err
	case backward && !hasMore:
		// It has come to the start, where the first page is a full one.
		q.Cursor = ""
		return Read(ctx, q, source)
	}
	page.Items = found.Items[:min(limit, len(found.Items))]
	cursors := found.Cursors[:len(page.Items)]
	if backward {
		slices.Reverse(page.Items)
		slices.Reverse(cursors)
	}
	page.Searching = found.Stop != ""
	switch {
	case hasMore:
		page.Next = encode(cursors[limit-1])
	case page.Searching && isFirst && len(cursors) == 0:
		page.Next = encode(nothingBefore + found.Stop)
	case page.Searching:
		page.Next = encode(found.Stop)
	}
	if !isFirst {
		page.Previous = encode(before + append(cursors, cursor)[0])
	}
	return page, nil
}

func encode(cursor string) string { return base64.RawURLEncoding.EncodeToString([]byte(cursor)) }

// InTurn joins some sources into one list, in the order of their names.
func InTurn[T any](sources map[string]Source[T]) Source[T] {
	return func(ctx context.Context, step Step) (all Part[T], err error) {
		names := slices.Sorted(maps.Keys(sources))
		if step.Backward {
			slices.Reverse(names)
		}
		if step.From != "" {
			prefix, from, _ := strings.Cut(step.From, " ")
			first := slices.IndexFunc(
				names,
				func(name string) bool { return hex.EncodeToString([]byte(name)) == prefix },
			)
			if first < 0 || from == "" {
				return all, driver.ErrBadCursor
			}
			names, step.From = names[first:], from
		}
		for i := 0; i < len(names) && step.Limit > 0 && all.Stop == ""; i++ {
			found, err := sources[names[i]](ctx, step)
			if err != nil {
				return all, err
			}
			prefix := hex.EncodeToString([]byte(names[i])) + " "
			for j, item := range found.Items {
				all.Add(item, prefix+found.Cursors[j])
			}
			if found.Stop != "" {
				all.Stop = prefix + found.Stop
			}
			step.From = ""
			step.Limit -= len(found.Items)
		}
		return all, nil
	}
}
