// Package upgradetest builds programs from the earlier releases, which it takes from git, and upgrades their databases.
package upgradetest
