package service

import (
	"errors"
	"fmt"
	"go/types"
	"slices"
	"strings"
)

var errorType = types.Universe.Lookup("error").Type()

var (
	errNoError = errors.New("which is not an error; " +
		"list a variable that holds one, or a type with an Error method")
	errGenericError = errors.New("which has open type parameters; list an alias of an instance")
)

// KnownError is an entry of errors=.
type KnownError struct {
	// Name is the name on the wire.
	Name   string
	Object types.Object
	// Type is nil for a sentinel value.
	Type types.Type
}

func isError(t types.Type) bool {
	return t.Underlying() != types.Typ[types.Invalid] && types.Implements(t, errorType.Underlying().(*types.Interface))
}

func (c *commandBuilder) readErrors() {
	for _, entry := range c.Mark.Options.Errors {
		known, err := c.resolveError(entry)
		if err == nil && slices.ContainsFunc(c.Errors,
			func(other KnownError) bool { return other.Name == known.Name }) {
			err = fmt.Errorf("which is a second error called %s; list one", known.Name)
		}
		switch {
		case errors.Is(err, ErrOutOfSight):
			c.unchecked = true
		case err != nil:
			c.refuse("errors= names %s, %v", entry, err)
		default:
			c.Errors = append(c.Errors, known)
		}
	}
}

func (c *commandBuilder) resolveError(entry string) (KnownError, error) {
	name, pointer := strings.CutPrefix(entry, "*")
	qualifier := ""
	if dot := strings.LastIndex(name, "."); dot >= 0 {
		qualifier, name = name[:dot], name[dot+1:]
	}
	pkg, err := c.errorPackage(qualifier)
	if err != nil {
		return KnownError{}, fmt.Errorf("whose package cannot be loaded (%w); give its full import path", err)
	}
	obj := pkg.Scope().Lookup(name)
	if obj == nil {
		fix := "declare it, or name its package, as in io.EOF"
		if declared := errorsOf(pkg); len(declared) > 0 {
			fix = didYouMean(name, declared)
		}
		return KnownError{}, fmt.Errorf("which package %s does not declare; %s", pkg.Name(), fix)
	}
	if !c.visible(obj) || !c.importable(pkg) {
		return KnownError{}, fmt.Errorf("which package %s cannot name; export it", c.pkg.Types.Name())
	}
	known := KnownError{Name: pkg.Name() + "." + name, Object: obj}
	t := obj.Type()
	if _, isType := obj.(*types.TypeName); !isType {
		if pointer || !isError(t) {
			return known, errNoError
		}
		return known, nil
	}
	if generic, ok := t.(interface{ TypeParams() *types.TypeParamList }); ok && generic.TypeParams().Len() > 0 {
		return known, errGenericError
	}
	if known.Type = t; pointer {
		known.Type = types.NewPointer(t)
	}
	switch {
	case isError(known.Type):
		return known, nil
	case !pointer && isError(types.NewPointer(t)):
		return known, fmt.Errorf("but only its pointer is an error; write *%s", entry)
	}
	return known, errNoError
}

// errorPackage finds a package by its import path, or by the name under which the method's package imports it.
func (c *commandBuilder) errorPackage(qualifier string) (*types.Package, error) {
	path := c.method.Pkg().Path()
	if qualifier != "" {
		var matches []string
		for imported, name := range c.source.Imports(c.method.Pkg()) {
			if name == qualifier {
				matches = append(matches, imported)
			}
		}
		if path = qualifier; len(matches) == 1 {
			path = matches[0]
		}
	}
	if path == c.pkg.Types.Path() {
		return c.pkg.Types, nil
	}
	return c.source.Import(c.method.Pkg(), path)
}

func errorsOf(pkg *types.Package) []string {
	return slices.DeleteFunc(pkg.Scope().Names(), func(name string) bool {
		t := pkg.Scope().Lookup(name).Type()
		return !isError(t) && !isError(types.NewPointer(t))
	})
}
