package svc

import (
	"context"
	"unsafe"
)

type Point struct{ X, Y int }

type Job struct {
	Done chan struct{}
	Run  func()
}

type Shop interface {
	//async:command allow=job,z
	Kinds(ctx context.Context, job Job, z complex128, raw unsafe.Pointer) error
	//async:command
	Keys(ctx context.Context, a map[Point]int, b map[bool]int, c map[float64]int) error
}
