env: staging
replicas: 1
database: host=db.example.com dbname=shop_staging
