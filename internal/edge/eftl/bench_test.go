package eftl

import (
	"strings"
	"testing"
)

var shapes = []struct{ name, body string }{
	{"32B", `{"_dest":"fills","n":1234567890}`},
	{"128B", `{"_dest":"fills","n":1234567890,"s":"` + strings.Repeat("x", 89) + `"}`},
	{"4KiB", `{"s":"` + strings.Repeat("x", 4088) + `"}`},
	{"1MiB", `{"s":"` + strings.Repeat("x", 1<<20-8) + `"}`},
	{"typed", `{"_dest":"fills","px":{"_d_":101.25},"qty":300,"at":{"_m_":1798867362000},"legs":[{"sym":"ACME"},{"sym":"INIT"}]}`},
	{"foreign", `{"id":"o-17","px":101.25,"qty":300,"open":true,"note":null,"legs":[{"sym":"ACME","w":0.5},{"sym":"INIT","w":1.5}]}`},
	{"escaped", `{"s":"` + strings.Repeat(`\"caf\u00e9\"\n`, 272) + `"}`},
	{"numbers", `{"a":[` + strings.Repeat(`1.25,`, 800) + `1]}`},
	{"deep", strings.Repeat(`{"a":`, 64) + `1` + strings.Repeat(`}`, 64)},
	{"deep1MiB", `{"a":` + strings.Repeat(`[`, 63) + strings.Repeat(`1,`, 500_000) + `1` + strings.Repeat(`]`, 63) + `}`},
}

func BenchmarkDecode(b *testing.B) {
	for _, shape := range shapes {
		b.Run(shape.name, func(b *testing.B) {
			payload := []byte(`{"body":` + shape.body + `,"op":8,"seq":1234567}`)
			b.SetBytes(int64(len(shape.body)))
			for b.Loop() {
				f, _ := decode(payload)
				f.message()
			}
		})
	}
}

func BenchmarkTranslate(b *testing.B) {
	for _, shape := range shapes {
		b.Run(shape.name, func(b *testing.B) {
			body, out := []byte(shape.body), []byte(nil)
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				out = golang.appendBody(out[:0], body)
			}
		})
	}
}
