// Package alone needs the import of asyncflow only for an index, and no import of time for keep=0.
package alone

type Users interface {
	//async:command index=user keep=0d
	Greet(user string) error
}
