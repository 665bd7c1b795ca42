// Package marks finds the marked methods in Go source, and reports each mark
// that would otherwise be skipped in silence.
package marks

import (
	"cmp"
	"go/ast"
	"go/token"
	"strings"

	"github.com/asyncgen/asyncgen/generator/internal/diag"
	"github.com/asyncgen/asyncgen/generator/internal/directive"
)

// Mark is a marked method.
type Mark struct {
	// Package and Type are the names of the package and the type that declare the method.
	Package, Type, Method string
	// Pos is the position of the method's name.
	Pos     token.Position
	Doc     string
	Options directive.Options
}

// Label names the method in a diagnostic.
func (m *Mark) Label() string { return m.Type + "." + m.Method }

// Name returns the command's name on the wire.
func (m *Mark) Name() string { return cmp.Or(m.Options.Name, m.Package+"."+m.Label()) }

// First returns the position of file's first mark.
func First(file *ast.File) token.Pos {
	for _, group := range file.Comments {
		for _, c := range group.List {
			if directive.Is(c.Text) {
				return c.Pos()
			}
		}
	}
	return token.NoPos
}

type scanner struct {
	fset  *token.FileSet
	file  *ast.File
	diags *diag.List
	marks []*Mark
	// placed has the comment groups that stand where a mark may.
	placed map[*ast.CommentGroup]bool
}

// Scan returns the marks of file, in source order.
func Scan(fset *token.FileSet, file *ast.File, diags *diag.List) []*Mark {
	s := &scanner{fset: fset, file: file, diags: diags, placed: map[*ast.CommentGroup]bool{}}
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			if decl.Recv != nil && len(decl.Recv.List) == 1 {
				s.method(receiverName(decl.Recv.List[0].Type), decl.Name, decl.Doc)
			}
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				if spec, ok := spec.(*ast.TypeSpec); ok && spec.Name.Name != "_" {
					s.interfaceMethods(spec.Name.Name, spec.Type)
				}
			}
		}
	}
	s.reportStrays()
	return s.marks
}

func receiverName(expr ast.Expr) string {
	for node := range ast.Preorder(expr) {
		if name, ok := node.(*ast.Ident); ok {
			return name.Name
		}
	}
	return ""
}

func (s *scanner) interfaceMethods(typeName string, expr ast.Expr) {
	iface, ok := ast.Unparen(expr).(*ast.InterfaceType)
	if !ok {
		return
	}
	for _, field := range iface.Methods.List {
		if len(field.Names) == 0 {
			s.interfaceMethods(typeName, field.Type)
		} else {
			s.method(typeName, field.Names[0], field.Doc)
		}
	}
}

func (s *scanner) method(typeName string, name *ast.Ident, doc *ast.CommentGroup) {
	if doc == nil || name.Name == "_" {
		return
	}
	s.placed[doc] = true
	var mark *Mark
	for _, c := range doc.List {
		if !directive.Is(c.Text) {
			continue
		}
		if mark != nil {
			s.diags.Addf(s.fset.Position(c.Pos()), "%s: the method has a second mark; put all options on one line",
				mark.Label())
			continue
		}
		mark = &Mark{
			Package: s.file.Name.Name,
			Type:    typeName,
			Method:  name.Name,
			Pos:     s.fset.Position(name.Pos()),
			Doc:     prose(doc),
		}
		var problems []directive.Problem
		mark.Options, problems = directive.Parse(c.Text)
		for _, p := range problems {
			s.diags.Addf(s.fset.Position(c.Pos()+token.Pos(p.Offset)), "%s: %s", mark.Label(), p.Text)
		}
		s.marks = append(s.marks, mark)
	}
}

func prose(doc *ast.CommentGroup) string { return strings.TrimSpace(doc.Text()) }
