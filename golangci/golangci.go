// Package golangci is a module plugin that adds the linter asyncgen to golangci-lint.
// It is a module of its own, so that other programs do not depend on the plugin API.
package golangci

import (
	"fmt"

	"github.com/golangci/plugin-module-register/register"
	"golang.org/x/tools/go/analysis"

	"github.com/asyncgen/asyncgen/generator/analyzer"
)

func init() {
	register.Plugin("asyncgen", func(settings any) (register.LinterPlugin, error) {
		if _, err := register.DecodeSettings[struct{}](settings); err != nil {
			return nil, fmt.Errorf("the linter asyncgen has no settings: %w", err)
		}
		return plugin{}, nil
	})
}

type plugin struct{}

func (plugin) BuildAnalyzers() ([]*analysis.Analyzer, error) {
	return []*analysis.Analyzer{analyzer.New()}, nil
}

func (plugin) GetLoadMode() string { return register.LoadModeTypesInfo }
