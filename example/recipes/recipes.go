// Package recipes has the code of the page of recipes. Its tests run each of them.
package recipes

//go:generate go tool asyncgen
