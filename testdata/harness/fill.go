package harness

import (
	"encoding/json"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"reflect"
	"time"
	"unsafe"
)

var texts = []string{"", "plain", "<b>&amp;</b>", "名前 🎉", "line\nbreak\x00", `back\ufffdslash "quoted"`, "\uFFFD"}

// fill makes v random, unexported fields too, so that anything that JSON drops
// shows. It leaves out the documented cases that only a value reveals: it makes
// no empty slice or map, no pointer to a nil one, and no time with a zone.
func fill(r *rand.Rand, v reflect.Value, depth int) {
	if known := wellKnown(r, v.Type()); known != nil {
		v.Set(reflect.ValueOf(known).Convert(v.Type()))
		return
	}
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		v.SetBool(r.IntN(2) == 0)
	case v.CanInt():
		v.SetInt(int64(r.Uint64()))
	case v.CanUint():
		v.SetUint(r.Uint64())
	case v.CanFloat():
		v.SetFloat(r.NormFloat64() * 1e9)
	case v.CanComplex():
		v.SetComplex(1i)
	case kind == reflect.String:
		v.SetString(texts[r.IntN(len(texts))])
	case kind == reflect.Array:
		for i := range v.Len() {
			fill(r, v.Index(i), depth+1)
		}
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			if field.Name != "_" {
				fill(r, reflect.NewAt(field.Type, unsafe.Pointer(value.UnsafeAddr())).Elem(), depth+1)
			}
		}
	case kind == reflect.Interface && v.NumMethod() == 0:
		v.Set(reflect.ValueOf(int64(1<<53 + 1)))
	case depth < 7 && r.IntN(4) > 0:
		fillReference(r, v, depth)
	}
}

func fillReference(r *rand.Rand, v reflect.Value, depth int) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(r, v.Elem(), depth+1)
		if kind := v.Elem().Kind(); (kind == reflect.Slice || kind == reflect.Map) && v.Elem().IsNil() {
			v.SetZero()
		}
	case reflect.Slice:
		n := 1 + r.IntN(2)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			fill(r, v.Index(i), depth+1)
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(r, key, depth+1)
		fill(r, elem, depth+1)
		v.SetMapIndex(key, elem)
	}
}

func wellKnown(r *rand.Rand, t reflect.Type) any {
	switch {
	case t.Kind() == reflect.Struct && reflect.TypeFor[time.Time]().ConvertibleTo(t):
		return time.Unix(r.Int64N(4e9), r.Int64N(1e9)).UTC()
	case t == reflect.TypeFor[big.Int]():
		return *new(big.Int).Lsh(big.NewInt(1+r.Int64N(1e9)), 100)
	case t == reflect.TypeFor[big.Float]():
		return *new(big.Float).SetPrec(200).Quo(big.NewFloat(1), big.NewFloat(3))
	case t == reflect.TypeFor[netip.Addr]():
		return netip.AddrFrom4([4]byte{192, 0, 2, byte(r.Uint32())})
	case t == reflect.TypeFor[url.URL]():
		return url.URL{Scheme: "https", User: url.UserPassword("user", "secret"), Host: "example.com"}
	case t == reflect.TypeFor[json.RawMessage]():
		return json.RawMessage(`{"a":["<",1]}`)
	}
	return nil
}
