module github.com/asyncgen/asyncgen/golangci

go 1.26.0

require (
	github.com/asyncgen/asyncgen v0.0.0
	github.com/golangci/plugin-module-register v0.1.2
	golang.org/x/tools v0.53.0
)

require (
	github.com/agnivade/levenshtein v1.2.2 // indirect
	github.com/dave/jennifer v1.7.1 // indirect
	github.com/netresearch/go-cron v0.15.1 // indirect
	golang.org/x/mod v0.43.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
)

replace github.com/asyncgen/asyncgen => ..
