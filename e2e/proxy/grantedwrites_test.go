package proxy

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/tenantgate/tenantgate/e2e/harness"
)

// A write that the proxy grants takes several steps, and the right may end between any two.

func TestASlowBodyDoesNotKeepAGrantedRight(t *testing.T) {
	w := NewWorld(t)
	const stuck = Namespaces + "/@a-2/secrets/stuck"
	w.Apply(`{kind: Secret, metadata: {namespace: "@a-2", name: stuck, finalizers: [example.com/one]}}`)
	w.Ann.Remove(Namespaces + "/@a-2").Succeeds()
	Becomes(t, Patience, "her own rights", func() bool { return w.Ann.HasRight("patch", "secrets", "@a-2") }, false)
	var pending []func() int
	for _, path := range []string{stuck, AnnsNode} {
		Equal(t, path, patchSlowly(w.Ann, path)(), 200)
		pending = append(pending, patchSlowly(w.Ann, path))
	}
	w.EditTenant("@a", `{spec: {owners: [{kind: User, name: "@sam"}]}}`)
	time.Sleep(Promise)
	for _, finish := range pending {
		Equal(t, "once she is no owner", finish(), 403)
	}
	w.Admin.Patch(stuck, `{metadata: {finalizers: null}}`).Succeeds()
}

func TestAFinalizerStaysIfTheNamespaceMovesDuringItsRemoval(t *testing.T) {
	w := NewWorld(t)
	const stuck, absent = Namespaces + "/@a-2/secrets/stuck", Namespaces + "/@a-2/secrets/absent"
	ann, before := interruptible(w, w.Ann)
	w.Apply(`{kind: Secret, metadata: {namespace: "@a-2", name: stuck, finalizers: [example.com/one, example.com/two]}}`)
	w.Ann.Remove(Namespaces + "/@a-2").Succeeds()
	Becomes(t, Patience, "her own rights", func() bool { return w.Ann.HasRight("patch", "secrets", "@a-2") }, false)
	Becomes(t, Patience, "her first patch", func() int { return ann.Patch(stuck, `{metadata: {finalizers: [example.com/two]}}`).Code }, 200)
	// A 404 would tell her which names the next tenant does not use.
	for _, path := range []string{stuck, absent} {
		w.Admin.Label(Namespaces+"/@a-2", TenantLabel+`: "@a"`).Succeeds()
		Becomes(t, Patience, "her patch of nothing", func() int { return ann.Patch(absent, `{}`).Code }, 404)
		before(func(r *http.Request) bool { return isDryRun(r) || r.URL.Path == w.Real(absent) }, func() {
			w.Admin.Label(Namespaces+"/@a-2", TenantLabel+`: "@b"`)
			awaitSight(ann, Namespaces, "@a-1")
		})
		ann.Patch(path, `{metadata: {finalizers: null}}`).Fails(409, "your access to it has changed")
	}

	// The decision after the dry run needs a review, since her RBAC has changed, and the namespace moves while that
	// waits.
	w.Admin.Label(Namespaces+"/@a-2", TenantLabel+`: "@a"`).Succeeds()
	Becomes(t, Patience, "her patch of nothing", func() int { return ann.Patch(absent, `{}`).Code }, 404)
	const binding = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/@ann"
	before(isDryRun, func() {
		w.Admin.Do(http.MethodPut, binding, ToJSON(`{metadata: {name: "@ann"}, roleRef: {kind: ClusterRole, name: "@none"}, subjects: [{kind: User, name: "@ann"}]}`))
		time.Sleep(Promise)
		before(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/subjectaccessreviews") }, func() {
			w.Admin.Label(Namespaces+"/@a-2", TenantLabel+`: "@b"`)
			time.Sleep(Promise)
		})
	})
	late := ann.Patch(stuck, `{metadata: {finalizers: null}}`)
	w.Admin.Remove(binding).Succeeds()
	late.Fails(409, "your access to it has changed")
	Equal(t, "the finalizers", w.Admin.Get(stuck).Meta().Finalizers, []string{"example.com/two"})
	w.Admin.Patch(stuck, `{metadata: {finalizers: null}}`).Succeeds()
}

func TestANodeStaysIfItIsLostDuringTheWrite(t *testing.T) {
	w := NewWorld(t)
	ann, before := interruptible(w, w.Ann)
	// Whether this fails tells of the node as it is then.
	guess := func(disk string) Answer {
		return ann.Do(http.MethodPatch, AnnsNode, ToJSON(`[{op: test, path: /metadata/labels/disk, value: `+disk+`}]`), JsonPatch)
	}
	for _, write := range []func() Answer{
		func() Answer { return ann.Label(AnnsNode, "disk: late") },
		func() Answer {
			return ann.Do(http.MethodPatch, AnnsNode+"?fieldManager=ann&force=true", `{apiVersion: v1, kind: Node, metadata: {name: "@n-a", labels: {disk: late}}}`, ApplyPatch)
		},
		func() Answer { return ann.Remove(AnnsNode) },
		func() Answer { return guess("hdd") },
	} {
		w.Apply(TwoTenants)
		Becomes(t, Patience, "her write", func() int { return ann.Label(AnnsNode, "disk: ssd").Code }, 200)
		// The write's own read has been answered by then.
		before(func(r *http.Request) bool { return r.URL.Path == w.Real(AnnsNode) && r.Method != http.MethodGet }, func() {
			w.Admin.Patch(Tenants+"/@a", `{spec: {nodeSelector: {pool: "@other"}}}`)
			awaitSight(ann, Nodes, "")
		})
		write().Fails(409, "your access to it has changed")
		Equal(t, "the label", w.Admin.Get(AnnsNode).Meta().Labels["disk"], "ssd")
	}
	w.Apply(TwoTenants)
	for disk, code := range map[string]int{"ssd": 200, "hdd": 422} {
		w.Admin.Label(AnnsNode, `pool: "@a"`).Succeeds()
		Becomes(t, Patience, "her guess of "+disk, func() int { return guess(disk).Code }, code)
		before(isDryRun, func() { w.Admin.Label(AnnsNode, `pool: "@b"`) })
		guess(disk).Fails(403, `cannot patch resource "nodes"`)
	}
}

func TestAKeyThatBecomesProtectedDuringTheWriteIsKept(t *testing.T) {
	w := NewWorld(t)
	// The proxy grants Ann's write. Ben's needs no grant.
	w.Grant(w.Ben, `{apiGroups: [""], resources: [nodes], verbs: [patch]}`)
	for tenant, actor := range map[string]*Actor{"a": w.Ann, "b": w.Ben} {
		node := Nodes + "/@n-" + tenant
		owner, before := interruptible(w, actor)
		Becomes(t, Patience, "a write to "+node, func() int { return owner.Label(node, "disk: ssd").Code }, 200)
		before(isDryRun, func() {
			w.Admin.Patch(Tenants+"/@"+tenant, `{metadata: {annotations: {capsule.clastix.io/forbidden-nodes-labels: disk}}}`)
			time.Sleep(Promise)
		})
		refusal := owner.Label(node, "disk: late")
		refusal.Fails(403, "disk")
		Equal(t, "it took the webhook", strings.Contains(refusal.Body, "admission webhook"), false)
	}
}

// interruptible sends an actor through a replica of their own. After a call of before, its next request that matches
// waits for act.
func interruptible(w *World, a *Actor) (_ *Actor, before func(matches func(*http.Request) bool, act func())) {
	type interruption struct {
		matches func(*http.Request) bool
		act     func()
	}
	var pending atomic.Pointer[interruption]
	replica := replicaBehind(w, func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if i := pending.Load(); i != nil && i.matches(r) && pending.CompareAndSwap(i, nil) {
			i.act()
		}
		next.ServeHTTP(rw, r)
	})
	return a.Via(replica), func(matches func(*http.Request) bool, act func()) { pending.Store(&interruption{matches, act}) }
}

func isDryRun(r *http.Request) bool { return r.URL.Query().Has("dryRun") }

// awaitSight is ComesToSee for a handler's goroutine, which must not end the test.
func awaitSight(a *Actor, path, names string) {
	for deadline := time.Now().Add(Patience); a.Get(path).Names() != names && time.Now().Before(deadline); {
		time.Sleep(25 * time.Millisecond)
	}
}

// patchSlowly starts an empty patch of a stated length, and returns once the proxy waits for its body.
func patchSlowly(a *Actor, path string) (finish func() (code int)) {
	body, sender := io.Pipe()
	request := Got(http.NewRequest(http.MethodPatch, a.Config.Host+a.World.Real(path), body))
	request.ContentLength = 2
	codes := sendUpToBody(a, request, MergePatch)
	if len(codes) > 0 {
		a.World.Fatalf("%s got %d before its body", path, <-codes)
	}
	return func() (code int) {
		_, _ = io.WriteString(sender, "{}")
		_ = sender.Close()
		select {
		case code = <-codes:
		case <-time.After(Patience):
		}
		return code
	}
}
