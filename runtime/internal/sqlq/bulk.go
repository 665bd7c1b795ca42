package sqlq

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// Bulk is the values of many rows of one table, by column. Each database has its own way to pass them.
type Bulk struct {
	// Table is a word of the dialect.
	Table   string
	Columns []Column
	Len     int
	// Key, unless it is zero, says that an inserted row takes the place of any that has the same first so many columns.
	Key int
}

// Column has a value for each row, in one of its lists. With no list, its expression is the same for all.
type Column struct {
	Name string
	// Expression is what is stored, where @ stands for the row's value. If it is empty, the value itself is stored.
	Expression string
	Ints       []int64
	Texts      []string
	Bytes      [][]byte
}

// IsConstant reports a column that has no list.
func (c *Column) IsConstant() bool { return c.Ints == nil && c.Texts == nil && c.Bytes == nil }

// IsUniform reports a column that has the same value in all rows.
func (c *Column) IsUniform() bool {
	for row := range max(len(c.Ints), len(c.Texts), len(c.Bytes)) {
		if !c.IsSame(0, row) {
			return false
		}
	}
	return true
}

// IsSame reports whether two rows have the same value.
func (c *Column) IsSame(i, j int) bool {
	switch {
	case c.Ints != nil:
		return c.Ints[i] == c.Ints[j]
	case c.Texts != nil:
		return c.Texts[i] == c.Texts[j]
	}
	return c.Bytes == nil || string(c.Bytes[i]) == string(c.Bytes[j])
}

// Value returns that of one row.
func (c *Column) Value(row int) any {
	switch {
	case c.Ints != nil:
		return c.Ints[row]
	case c.Texts != nil:
		return c.Texts[row]
	}
	return c.Bytes[row]
}

// With returns the column's expression for a value, which is given as SQL.
func (c *Column) With(value string) string {
	return strings.ReplaceAll(cmp.Or(c.Expression, "@"), "@", value)
}

// Column returns the one that has a name, or nil.
func (b *Bulk) Column(name string) *Column {
	if at := slices.IndexFunc(b.Columns, func(c Column) bool { return c.Name == name }); at >= 0 {
		return &b.Columns[at]
	}
	return nil
}

// Names lists the columns, with commas between them.
func (b *Bulk) Names() string {
	names := make([]string, len(b.Columns))
	for i, c := range b.Columns {
		names[i] = c.Name
	}
	return strings.Join(names, ", ")
}

// OnConflict ends the insert of a bulk that has a Key, on a database that has ON CONFLICT.
func (b *Bulk) OnConflict() string {
	if b.Key == 0 {
		return ""
	}
	var sets []string
	for _, c := range b.Columns[b.Key:] {
		sets = append(sets, c.Name+" = excluded."+c.Name)
	}
	key := Bulk{Columns: b.Columns[:b.Key]}
	return ` ON CONFLICT (` + key.Names() + `) DO UPDATE SET ` + strings.Join(sets, ", ")
}

// Chunks divides the rows among statements, by their number and their bytes. One that is large gets its own.
func (b Bulk) Chunks(maxRows, maxBytes int) iter.Seq[Bulk] {
	return func(yield func(Bulk) bool) {
		from, bytes := 0, 0
		for i := range b.Len {
			own := b.sizeOf(i)
			if bytes += own; i > from && (bytes > maxBytes || i-from == maxRows) {
				if !yield(b.slice(from, i)) {
					return
				}
				from, bytes = i, own
			}
		}
		if from < b.Len {
			yield(b.slice(from, b.Len))
		}
	}
}

func (b *Bulk) sizeOf(row int) (bytes int) {
	for i := range b.Columns {
		switch c := &b.Columns[i]; {
		case c.Texts != nil:
			bytes += len(c.Texts[row])
		case c.Bytes != nil:
			bytes += len(c.Bytes[row])
		}
		bytes += 16
	}
	return bytes
}

func (b Bulk) slice(from, to int) Bulk {
	if to-from == b.Len {
		return b
	}
	b.Len = to - from
	b.Columns = slices.Clone(b.Columns)
	for i := range b.Columns {
		switch c := &b.Columns[i]; {
		case c.Ints != nil:
			c.Ints = c.Ints[from:to]
		case c.Texts != nil:
			c.Texts = c.Texts[from:to]
		case c.Bytes != nil:
			c.Bytes = c.Bytes[from:to]
		}
	}
	return b
}

// Field says how a column gets its values from things of a type. It has one of the functions.
type Field[T any] struct {
	Name, Expression string
	Int              func(*T) int64
	Text             func(*T) string
	Bytes            func(*T) []byte
}

// ColumnOf returns the field's values for some things.
func (f Field[T]) ColumnOf(things []T) Column {
	c := Column{Name: f.Name, Expression: f.Expression}
	switch {
	case f.Int != nil:
		c.Ints = each(things, f.Int)
	case f.Text != nil:
		c.Texts = each(things, f.Text)
	case f.Bytes != nil:
		c.Bytes = each(things, func(t *T) []byte { return orEmpty(f.Bytes(t)) })
	}
	return c
}

// differs reports whether two things have other values.
func (f Field[T]) differs(a, b *T) bool {
	switch {
	case f.Int != nil:
		return f.Int(a) != f.Int(b)
	case f.Text != nil:
		return f.Text(a) != f.Text(b)
	}
	return string(f.Bytes(a)) != string(f.Bytes(b))
}

func each[T, V any](things []T, value func(*T) V) []V {
	values := make([]V, len(things))
	for i := range things {
		values[i] = value(&things[i])
	}
	return values
}

// BulkOf returns the rows of some things.
func BulkOf[T any](table string, things []T, fields ...Field[T]) Bulk {
	b := Bulk{Table: table, Len: len(things)}
	for _, f := range fields {
		b.Columns = append(b.Columns, f.ColumnOf(things))
	}
	return b
}
