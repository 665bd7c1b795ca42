// Package kept needs the import of time only for keep=.
package kept

type Users interface {
	//async:command keep=1d
	Greet(user string) error
}
