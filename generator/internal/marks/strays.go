package marks

import (
	"go/ast"
	"strings"

	"github.com/asyncgen/asyncgen/generator/internal/directive"
)

func (s *scanner) reportStrays() {
	for _, group := range s.file.Comments {
		for _, c := range group.List {
			pos := s.fset.Position(c.Pos())
			switch {
			case directive.NearMiss(c.Text):
				s.diags.Addf(pos, "%q is not a mark, so its method would not be queued; "+
					"write %s exactly, in lower case and with no space after the slashes",
					strings.TrimSpace(c.Text), directive.Prefix)
			case directive.Is(c.Text) && !s.placed[group]:
				s.diags.Addf(pos, "the mark %s", s.whyStray(group))
			}
		}
	}
}

// whyStray gives the cause and the fix for a mark that is on no method of a named type.
func (s *scanner) whyStray(group *ast.CommentGroup) string {
	line := s.fset.Position(group.Pos()).Line
	why := "is attached to no method; put it directly above one, with no blank line between"
	for node := range ast.Preorder(s.file) {
		switch node := node.(type) {
		case *ast.CommentGroup, *ast.Comment, *ast.File:
			continue
		case *ast.FuncDecl:
			if node.Doc == group {
				return "is on the plain function " + node.Name.Name + "; make it a method of a type, " +
					"or declare it in an interface"
			}
		case *ast.GenDecl:
			if node.Doc == group {
				return "is on a " + node.Tok.String() + " declaration; put it on each method that is to be queued"
			}
		case *ast.TypeSpec:
			if node.Doc == group {
				return "is on a type declaration; put it on each method that is to be queued"
			}
		case *ast.StructType:
			if documents(node.Fields, group) != nil {
				return "is on a struct field; put it on a method"
			}
		case *ast.InterfaceType:
			if field := documents(node.Methods, group); field != nil && len(field.Names) == 0 {
				return "is on an embedded interface; declare each method again below it, with its own mark"
			} else if field != nil {
				return "is in an interface that is local or has no name; declare the interface at package level"
			}
		}
		if node.Pos() < group.Pos() &&
			(s.fset.Position(node.Pos()).Line == line || s.fset.Position(node.End()).Line == line) {
			why = "trails code on its line; put it on a line of its own, above the method"
		}
	}
	return why
}

func documents(fields *ast.FieldList, group *ast.CommentGroup) *ast.Field {
	for _, field := range fields.List {
		if field.Doc == group {
			return field
		}
	}
	return nil
}
