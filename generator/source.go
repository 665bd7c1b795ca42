package generator

import (
	"go/types"

	"github.com/asyncgen/asyncgen/generator/internal/diag"
	"github.com/asyncgen/asyncgen/generator/internal/load"
	"github.com/asyncgen/asyncgen/generator/internal/marks"
)

// source answers a finder's questions about any package of the build, which it loads if need be.
type source struct {
	*marks.Index
	loader *load.Loader
	diags  *diag.List
}

func (s source) Of(method *types.Func) *marks.Mark {
	path := method.Pkg().Path()
	if listed := s.loader.Listed(path); !s.Has(path) && listed != nil && listed.Module != nil {
		s.Read(path, s.loader.Parse(listed.GoFiles, s.diags))
	}
	return s.Index.Of(method)
}

func (s source) Imports(pkg *types.Package) map[string]string {
	names := map[string]string{}
	for _, imported := range s.loader.Listed(pkg.Path()).Imports {
		names[imported.PkgPath] = imported.Name
	}
	return names
}

func (s source) Import(_ *types.Package, path string) (*types.Package, error) {
	return s.loader.Import(path)
}
