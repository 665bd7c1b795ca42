package golangci_test

import (
	"errors"
	"testing"

	"github.com/golangci/plugin-module-register/register"
	"golang.org/x/tools/go/analysis"

	_ "github.com/asyncgen/asyncgen/golangci"
)

func TestThePluginIsRegistered(t *testing.T) {
	open, err := register.GetPlugin("asyncgen")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := open(map[string]bool{"strict": true}); err == nil {
		t.Error("a setting was accepted")
	}
	plugin, err := open(nil)
	if err != nil {
		t.Fatal(err)
	}
	analyzers, err := plugin.BuildAnalyzers()
	err = errors.Join(err, analysis.Validate(analyzers))
	if err != nil || len(analyzers) != 1 || plugin.GetLoadMode() != register.LoadModeTypesInfo {
		t.Errorf("got %v, %v", analyzers, err)
	}
}
