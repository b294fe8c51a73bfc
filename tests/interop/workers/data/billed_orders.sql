SELECT order_id FROM :"run".invoices;
