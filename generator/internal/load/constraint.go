package load

import (
	"go/ast"
	"go/build"
	"go/build/constraint"
	"io"
	"path/filepath"
	"slices"
	"strings"
)

// Constraint returns the //go:build line that holds where all of files are built, or "".
func (l *Loader) Constraint(files []*ast.File) string {
	var all constraint.Expr
	seen := map[string]bool{}
	for _, file := range files {
		exprs := slices.Concat(written(file), implied(l.Fset.File(file.FileStart).Name()))
		if importsC(file) {
			exprs = append(exprs, &constraint.TagExpr{Tag: "cgo"})
		}
		for _, expr := range exprs {
			switch {
			case seen[expr.String()]:
			case all == nil:
				all = expr
			default:
				all = &constraint.AndExpr{X: all, Y: expr}
			}
			seen[expr.String()] = true
		}
	}
	if all == nil {
		return ""
	}
	return "//go:build " + all.String()
}

func written(file *ast.File) []constraint.Expr {
	for _, group := range file.Comments {
		for _, c := range group.List {
			if c.Pos() > file.Package {
				return nil
			}
			if expr, err := constraint.Parse(c.Text); err == nil && constraint.IsGoBuild(c.Text) {
				return []constraint.Expr{expr}
			}
		}
	}
	return nil
}

// implied reads a file name such as mail_linux_amd64.go. go/build keeps its
// lists of systems private, so it is asked which suffixes it would exclude.
func implied(path string) []constraint.Expr {
	ctx := build.Context{GOOS: "none", GOARCH: "none", OpenFile: func(string) (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader("package p")), nil
	}}
	stem, _, _ := strings.Cut(filepath.Base(path), ".")
	parts := strings.Split(stem, "_")[1:]
	var exprs []constraint.Expr
	for _, part := range slices.Backward(parts) {
		if match, _ := ctx.MatchFile(".", filepath.Base(path)); match {
			break
		}
		exprs = slices.Insert(exprs, 0, constraint.Expr(&constraint.TagExpr{Tag: part}))
		ctx.BuildTags = append(ctx.BuildTags, part)
	}
	return exprs
}
