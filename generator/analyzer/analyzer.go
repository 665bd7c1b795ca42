// Package analyzer reports mistakes in the use of asyncgen that the compiler cannot see.
//
// It runs the generator's own checks, so that a bad //async:command mark shows where it
// is typed. In a function that was given the context of a transaction or of a batch, it
// also reports a command that is sent with context.Background(), or with the outer context.
// In a workflow, it reports what would differ when that runs again from the top.
//
// The command asyncvet runs it under go vet, and the module golangci under golangci-lint.
package analyzer

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"

	"github.com/asyncgen/asyncgen/generator/internal/diag"
	"github.com/asyncgen/asyncgen/generator/internal/marks"
	"github.com/asyncgen/asyncgen/templates"
)

// New returns the analyzer, whose name is asyncgen.
func New() *analysis.Analyzer {
	return &analysis.Analyzer{
		Name:      "asyncgen",
		Doc:       "check //async:command marks, sends that leave their transaction, and workflows",
		Run:       run,
		FactTypes: []analysis.Fact{new(isMarked), new(isSend)},
	}
}

// isMarked is the fact of a method that has a mark.
type isMarked struct{ Mark marks.Mark }

func (*isMarked) AFact() {}

// isSend is the fact of a generated method that queues a command.
type isSend struct{ Waits bool }

func (*isSend) AFact() {}

func run(pass *analysis.Pass) (any, error) {
	var written []*ast.File
	for _, file := range pass.Files {
		if isGenerated(file) {
			exportSends(pass, file)
		} else {
			written = append(written, file)
		}
	}
	var faults diag.List
	s := &source{Index: marks.NewIndex(pass.Fset, &faults), pass: pass, imported: map[*types.Func]*marks.Mark{}}
	checkMarks(pass, written, s, &faults)
	for _, object := range pass.TypesInfo.Defs {
		if method, ok := object.(*types.Func); ok {
			if mark := s.Of(method); mark != nil {
				pass.ExportObjectFact(method, &isMarked{*mark})
			}
		}
	}
	all := functionsIn(pass.TypesInfo, written)
	checkContexts(pass, written, s, all)
	checkWorkflows(pass, s, all)
	checkStepTypes(pass, all)
	return nil, nil
}

func isGenerated(file *ast.File) bool {
	return slices.ContainsFunc(file.Comments, func(group *ast.CommentGroup) bool {
		return group.Pos() < file.Package &&
			slices.ContainsFunc(group.List, func(c *ast.Comment) bool { return c.Text == templates.Header })
	})
}
