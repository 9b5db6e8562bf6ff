package views

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tenantgate/tenantgate/internal/fair"
)

func TestUnreadListsUseUpOnlyTheirUsersCompressors(t *testing.T) {
	server, request := NewServer(nil, nil), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
	request.Header.Set("Accept-Encoding", "gzip")
	compressed := func(user string, meanwhile func()) bool {
		answer, rd := httptest.NewRecorder(), &read{Server: server, Read: Read{Budget: Budget{Account: fair.Account{Name: user}}}}
		rd.sendList(answer, request, gzipThreshold+1, func(io.Writer) error {
			meanwhile()
			return nil
		})
		return answer.Header().Get("Content-Encoding") == "gzip"
	}
	var hold func(lists int)
	hold = func(lists int) {
		if lists == 0 {
			if ann, ben := compressed("ann", func() {}), compressed("ben", func() {}); ann || !ben {
				t.Errorf("one more of Ann's is compressed: %t, and one of Ben's: %t", ann, ben)
			}
		} else if !compressed("ann", func() { hold(lists - 1) }) {
			t.Error("a list within the limit is sent plain")
		}
	}
	hold(compressors)
	hold(compressors)
}
