package shop;

import jakarta.persistence.Entity;
import jakarta.persistence.Id;

@Entity(name = "products")
public class Product {
    @Id public long id;
    public String name;
    public int cents;
}
