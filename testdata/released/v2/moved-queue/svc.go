package svc

type Reports interface {
	//async:command queue=heavy wasqueue=main,slow
	Export(year int) error
}
