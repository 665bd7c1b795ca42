// Package browsertest drives the admin page in headless Chromium. It is a module
// of its own, so that the browser's driver stays out of users' dependencies.
//
// With ASYNCGEN_SCREENSHOTS naming a folder, it leaves pictures of the pages there.
package browsertest
