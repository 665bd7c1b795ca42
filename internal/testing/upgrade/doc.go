// Package upgrade runs this release beside the first, which it builds from the repository's history.
package upgrade
