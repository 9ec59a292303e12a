// Package console serves the web console: static files that call the admin API
// from the browser. They hold no data, so they need no password.
package console

import (
	"embed"
	"net/http"
	"path"
)

//go:embed static
var static embed.FS

// policy lets the page load only our own files and talk only to us. Trusted types
// make the browser refuse any attempt to turn a string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Register adds the page at / and its files under /console/.
func Register(routes *http.ServeMux) {
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { serve(w, r, "index.html") })
	routes.HandleFunc("GET /console/{file...}", func(w http.ResponseWriter, r *http.Request) {
		if file := r.PathValue("file"); path.Ext(file) != "" {
			serve(w, r, file)
		} else {
			http.Redirect(w, r, "/", http.StatusFound) // the server makes every redirect relative
		}
	})
}

func serve(w http.ResponseWriter, r *http.Request, file string) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, static, "static/"+file)
}
