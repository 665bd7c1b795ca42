version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, lll, misspell, nilerr, nolintlint, revive, rowserrcheck, unconvert, unparam, usetesting]
  settings:
    gocritic:
      # It refuses a call in the header of an if that is there only for its effect.
      enabled-checks: [initClause]
    lll:
      line-length: 120
      tab-width: 4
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
