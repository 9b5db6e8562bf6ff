// Package policy holds the rules: what a request may see, and what a write may change.
// The filters, the webhook, the controller and explain all ask it, so they cannot disagree.
package policy
