package budget

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/companion/informer"
	"github.com/tenantgate/tenantgate/internal/keyed"
	"github.com/tenantgate/tenantgate/tenancy"
)

const (
	// rememberedLedgers is how many ledgers a replica keeps as it last wrote them, to spare a read.
	rememberedLedgers = 1024
	// maxWaitingReviews of one budget is above what several API servers send at a time, which is five each.
	maxWaitingReviews = 32
)

// Budgets knows the use of all tenants' budgets. Every replica has one.
type Budgets struct {
	// Quotas must be run.
	Quotas *informer.Cache

	client       kubernetes.Interface
	ownNamespace string
	// turns lets one review of each budget go on at a time.
	turns   keyed.Semaphore
	ledgers *lru.Cache
}

// New returns Budgets whose ledgers are kept in the companion's own namespace. It does not contact the cluster yet.
func New(client kubernetes.Interface, ownNamespace string) *Budgets {
	newInformer := func() cache.SharedIndexInformer {
		onlyBudgets := func(options *metav1.ListOptions) { options.LabelSelector = apis.BudgetLabel }
		quotas := coreinformers.NewFilteredResourceQuotaInformer(client, metav1.NamespaceAll, 0, nil, onlyBudgets)
		// This fails only on an informer that has been started.
		_ = quotas.SetTransform(keepUse)
		return quotas
	}
	return &Budgets{
		Quotas:       &informer.Cache{Resource: "resourcequotas", New: newInformer},
		client:       client,
		ownNamespace: ownNamespace,
		turns:        keyed.Semaphore{Size: 1, MaxWaiting: maxWaitingReviews},
		ledgers:      lru.New(rememberedLedgers),
	}
}

func keepUse(object any) (any, error) {
	quota, ok := object.(*corev1.ResourceQuota)
	if !ok {
		return object, nil
	}
	kept := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{
		Namespace: quota.Namespace, Name: quota.Name, UID: quota.UID, ResourceVersion: quota.ResourceVersion,
	}}
	if apis.IsItemName(quota.Name) {
		kept.Status.Used = quota.Status.Used
	}
	return kept, nil
}

// quotaIn returns an empty quota if the cache has none of that name.
func quotaIn(quotas cache.Indexer, namespace, name string) *corev1.ResourceQuota {
	object, _, _ := quotas.GetByKey(namespace + "/" + name)
	if quota, ok := object.(*corev1.ResourceQuota); ok {
		return quota
	}
	return &corev1.ResourceQuota{}
}

// Use is the state of one budget, as a Tenant's status has it.
type Use struct {
	// Name is that of the ResourceQuota in each namespace.
	Name string              `json:"name"`
	Hard corev1.ResourceList `json:"hard"`
	Used corev1.ResourceList `json:"used"`
}

// UseOf returns the state of each of a tenant's budgets.
func (b *Budgets) UseOf(snapshot *tenancy.Snapshot, tenant *tenancy.Tenant) ([]Use, error) {
	quotas, err := b.Quotas.Objects()
	if err != nil {
		return nil, err
	}
	var uses []Use
	for i, item := range tenant.Spec.ResourceQuotas.Budgets() {
		var sum corev1.ResourceList
		for _, namespace := range snapshot.NamespacesOf(tenant.Name) {
			sum = quotav1.Add(sum, quotaIn(quotas, namespace, apis.ItemName(tenant.Name, i)).Status.Used)
		}
		use := Use{Name: apis.ItemName(tenant.Name, i), Hard: item.Hard, Used: corev1.ResourceList{}}
		for resource := range item.Hard {
			use.Used[resource] = sum[resource]
		}
		uses = append(uses, use)
	}
	return uses, nil
}
