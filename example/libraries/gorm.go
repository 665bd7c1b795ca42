package libraries

import (
	"context"
	"database/sql"

	"gorm.io/gorm"
)

// GORM is the shop on gorm.io/gorm.
type GORM struct {
	Shop
	DB *gorm.DB
}

// Place stores an order and has it charged, or does neither.
func (s GORM) Place(ctx context.Context, order Order) error {
	return s.DB.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
		if err := s.Billing.Charge(s.WithTx(ctx, sqlTx(tx)), order.ID); err != nil {
			return err
		}
		return tx.Create(&order).Error
	})
}

func sqlTx(db *gorm.DB) *sql.Tx {
	pool := db.Statement.ConnPool
	if prepared, ok := pool.(*gorm.PreparedStmtTX); ok { // with PrepareStmt
		pool = prepared.Tx
	}
	tx, _ := pool.(*sql.Tx)
	return tx
}

// Charge implements [Billing].
func (s GORM) Charge(ctx context.Context, id int) error {
	tx := s.DB.WithContext(ctx)
	tx.Statement.ConnPool, _ = s.TxFrom(ctx)
	var order Order
	if err := tx.First(&order, id).Error; err != nil {
		return err
	}
	return tx.Create(&Payment{OrderID: id, Cents: order.Cents}).Error
}
