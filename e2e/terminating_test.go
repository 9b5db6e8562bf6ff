package e2e

import (
	"io"
	"net/http"
	"testing"
	"time"
)

func TestOwnersRemoveFinalizersInATerminatingNamespace(t *testing.T) {
	w := newWorld(t)
	const stuck, objects = namespaces + "/@a-2/configmaps/stuck", namespaces + "/@a-2/configmaps"
	w.editTenant("@a", `{spec: {owners: [{kind: User, name: "@ann"}, {kind: User, name: "@viewer", clusterRoles: [view]}]}}`)
	w.bind("@a-2", "edit", "@max")
	w.apply(`{kind: ConfigMap, metadata: {namespace: "@a-2", name: stuck, finalizers: [example.com/one, example.com/two]}, data: {a: b}}`)
	w.apply(`{kind: Secret, metadata: {namespace: "@a-2", name: stuck, finalizers: [example.com/one]}}`)
	w.ann.remove(namespaces + "/@a-2").succeeds()
	viewer := w.user("@viewer")
	becomes(t, patience, "the RoleBindings", func() []string { return w.bindings("@a-2") }, nil)
	becomes(t, patience, "her own rights", func() bool {
		return w.ann.hasRight("get", "configmaps", "@a-2") || viewer.hasRight("get", "configmaps", "@a-2")
	}, false)

	w.ann.comesToSee(promise, objects, "@a-2/stuck")
	w.ann.kubectl("get secrets -n @a-2").succeeds("stuck")
	w.ann.kubectl("auth can-i list configmaps -n @a-2").succeeds("yes")
	w.ann.kubectl("auth can-i --list -n @a-2").succeeds("configmaps")
	w.ann.proxyCommand("explain patch configmaps/stuck -n @a-2").succeeds("allowed", "only to remove finalizers")
	watch := w.ann.watch(objects + "?watch=1")
	watch.expect("ADDED @a-2/stuck")

	viewer.get(stuck).succeeds()
	viewer.get(namespaces + "/@a-2/secrets/stuck").fails(403)
	for _, other := range []*actor{viewer, w.ben, w.user("@max")} {
		other.patch(stuck, `{metadata: {finalizers: null}}`).fails(403)
	}
	w.ben.get(stuck).fails(403)
	w.ann.get(namespaces + "/@a-2/nodes").fails(403)
	w.ann.patch(stuck, `{metadata: {finalizers: null}, data: {a: c}}`).fails(403, "remove finalizers")
	w.ann.patch(stuck, `{metadata: {finalizers: null, labels: {a: b}}}`).fails(403, "remove finalizers")
	w.ann.patch(stuck+"?dryRun=All", `{metadata: {finalizers: null}}`).succeeds()
	w.ann.create(`{kind: ConfigMap, metadata: {namespace: "@a-2", name: more}}`).fails(403)
	w.ann.apply(`{kind: ConfigMap, metadata: {namespace: "@a-2", name: more}}`).fails(404)
	equal(t, "the finalizers", len(w.admin.get(stuck).meta().Finalizers), 2)

	w.ann.kubectl(`patch configmap stuck -n @a-2 --type=json -p [{"op":"remove","path":"/metadata/finalizers/0"}]`).succeeds("patched")
	equal(t, "the finalizers", watch.expect("MODIFIED @a-2/stuck").Object.Finalizers, []string{"example.com/two"})
	w.ann.patch(stuck, `{metadata: {finalizers: null}}`).succeeds()
	watch.expect("DELETED @a-2/stuck")
	w.ann.run(tools.Kubectl, "edit secret stuck -n @a-2", "", "KUBE_EDITOR=sed -i.old /example.com/d").succeeds("edited")
	w.ann.comesToSee(patience, namespaces, "@a-1")
}

func TestASlowBodyDoesNotKeepALentRight(t *testing.T) {
	w := newWorld(t)
	const stuck = namespaces + "/@a-2/secrets/stuck"
	w.apply(`{kind: Secret, metadata: {namespace: "@a-2", name: stuck, finalizers: [example.com/one]}}`)
	w.ann.remove(namespaces + "/@a-2").succeeds()
	becomes(t, patience, "her own rights", func() bool { return w.ann.hasRight("patch", "secrets", "@a-2") }, false)
	var pending []func() int
	for _, path := range []string{stuck, annsNode} {
		equal(t, path, w.ann.patchSlowly(path)(), 200)
		pending = append(pending, w.ann.patchSlowly(path))
	}
	w.editTenant("@a", `{spec: {owners: [{kind: User, name: "@sam"}]}}`)
	time.Sleep(promise)
	for _, finish := range pending {
		equal(t, "once she is no owner", finish(), 403)
	}
	w.admin.patch(stuck, `{metadata: {finalizers: null}}`).succeeds()
}

// patchSlowly starts an empty patch of a stated length, and returns once the proxy waits for its body.
func (a *actor) patchSlowly(path string) (finish func() (code int)) {
	body, sender := io.Pipe()
	request := got(http.NewRequest(http.MethodPatch, a.config.Host+a.w.real(path), body))
	request.ContentLength = 2
	codes := a.sendUpToBody(request, mergePatch)
	if len(codes) > 0 {
		a.w.Fatalf("%s got %d before its body", path, <-codes)
	}
	return func() (code int) {
		_, _ = io.WriteString(sender, "{}")
		_ = sender.Close()
		select {
		case code = <-codes:
		case <-time.After(patience):
		}
		return code
	}
}
