env: production
replicas: 3
database: host=db.example.com dbname=shop_production
