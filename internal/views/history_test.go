package views

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/tenantgate/tenantgate/internal/filters"
	"github.com/tenantgate/tenantgate/internal/tenancy"
)

func TestARevisionIsRecentForAWhileAfterItsList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHistory()
		read := Read{Caller: filters.NewCaller(tenancy.Empty(tenancy.Options{}), &user.DefaultInfo{Name: "ann"}), View: filters.View{Changed: time.Now()}}
		before := h.recent(read, 7)
		h.served(read, 7, time.Now())
		older, same := h.recent(read, 6), h.recent(read, 7)
		time.Sleep(recentFor)
		later := h.recent(read, 7)
		if h.served(read, 9, time.Now()); before || older || !same || later || h.recent(read, 7) || !h.recent(read, 9) || !h.mayResume(read, 7) {
			t.Errorf("before: %t, an older one: %t, the same: %t, later: %t", before, older, same, later)
		}
		asked := time.Now()
		time.Sleep(recentFor)
		if h.served(read, 11, asked); h.recent(read, 11) {
			t.Error("a list that took long to send counts as recent")
		}
	})
}
