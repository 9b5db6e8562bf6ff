package filters

import (
	"bufio"
	"cmp"
	"net"
	"net/http"
)

// recorder notes the status of an answer.
type recorder struct {
	http.ResponseWriter
	code int
	// failed is set once the client has not taken a write.
	failed bool
}

func (r *recorder) WriteHeader(code int) {
	if code >= http.StatusOK {
		r.code = code
	}
	r.ResponseWriter.WriteHeader(code)
}

func (r *recorder) Write(data []byte) (int, error) {
	r.code = cmp.Or(r.code, http.StatusOK)
	n, err := r.ResponseWriter.Write(data)
	r.failed = r.failed || err != nil
	return n, err
}

func (r *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	connection, buffer, err := http.NewResponseController(r.ResponseWriter).Hijack()
	if err == nil {
		r.code = http.StatusSwitchingProtocols
	}
	return connection, buffer, err
}

func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
