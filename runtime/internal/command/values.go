package command

import (
	"context"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// ContextValue has the fields of async.ContextValue.
type ContextValue struct {
	Name       string
	Get        func(ctx context.Context) (string, bool)
	Set        func(ctx context.Context, value string) context.Context
	Incidental bool
}

// ContextValues travel from a caller's context to the method's.
type ContextValues []ContextValue

// Write copies the values that ctx has to md.
func (values ContextValues) Write(ctx context.Context, md message.Metadata) error {
	for _, v := range values {
		value, ok := v.Get(ctx)
		if !ok {
			continue
		}
		// Backends with text headers would alter such a value.
		if !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) ||
			strings.Trim(value, " ") != value {
			return fmt.Errorf(
				"the context value %q must be UTF-8 with no control characters and no space at either end", v.Name)
		}
		md[wire.ValuePrefix+v.Name] = value
	}
	return nil
}

// Read returns ctx with the values that md has.
func (values ContextValues) Read(ctx context.Context, md message.Metadata) context.Context {
	for _, v := range values {
		if value, ok := md[wire.ValuePrefix+v.Name]; ok {
			ctx = v.Set(ctx, value)
		}
	}
	return ctx
}

// Essential names those that are not incidental.
func (values ContextValues) Essential() (names []string) {
	for _, v := range values {
		if !v.Incidental {
			names = append(names, v.Name)
		}
	}
	return names
}
