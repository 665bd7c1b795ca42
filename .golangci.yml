version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, misspell, nilerr, nolintlint, revive, rowserrcheck, unconvert, unparam, usetesting]
  settings:
    misspell:
      ignore-rules: [misspelt]
    usetesting:
      os-mkdir-temp: false
      context-background: false
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/asyncgen/asyncgen]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
